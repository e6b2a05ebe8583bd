//! Tensor files and weights: round trips, files as people save them, and writes that lose nothing.

use std::fs;
use std::io::Write;

use marline::files::{self, AtomicFile, NpyWriter, Table};
use marline::{Builder, Complex, DType, ErrorKind, Ndarray, Port, Quantization, Result, Tensor, Type, Weights};

use crate::scratch::{Folder, assert_refused};

fn ty(text: &str) -> Type {
    text.parse().unwrap()
}

fn read(name: &str, contents: impl AsRef<[u8]>, wanted: &str) -> Result<Tensor> {
    files::read_input(Folder::new().with(name, contents), "x", &ty(wanted))
}

fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn compressed(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Deflated);
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, contents) in members {
        archive.start_file(*name, options).unwrap();
        archive.write_all(contents).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn ports(inputs: &[(&str, &str)]) -> Vec<Port> {
    let g = Builder::new();
    g.finish(inputs.iter().map(|&(name, ty)| (name, g.input(name, ty))).collect::<Vec<_>>()).unwrap().inputs()
}

fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

/// Random bits, but one NaN: text keeps no payloads.
fn random(rng: &mut fastrand::Rng, dtype: DType, shape: &[usize]) -> Tensor {
    let bytes: Vec<u8> = (0..dtype.size() * shape.iter().product::<usize>()).map(|_| rng.u8(..)).collect();
    let tensor = Tensor::from_bytes(dtype, shape, &bytes).unwrap();
    if tensor.to_json().contains("nan") { random(rng, dtype, shape) } else { tensor }
}

#[test]
fn every_dtype_survives_every_format() {
    let (folder, rng) = (Folder::new(), &mut fastrand::Rng::with_seed(1));
    for name in ["a b.safetensors", "a.NPZ", "a.Json", "a.npy"] {
        for &dtype in DType::ALL {
            for shape in [&[][..], &[2], &[3, 0], &[2, 2], &[2, 3, 4]] {
                let tensor = random(rng, dtype, shape);
                let saved = tensor.save(folder.path(name));
                if dtype == DType::BF16 && name.to_lowercase().contains(".np") {
                    assert_refused(saved, &["bf16", "safetensors"]);
                    continue;
                }
                saved.unwrap();
                assert_eq!(files::read_input(folder.path(name), "x", &tensor.ty()).unwrap(), tensor, "{name}");
            }
        }
    }
}

#[test]
fn json_keeps_extreme_values() {
    let floats = Tensor::vector(vec![-0.0, f32::NAN, f32::NEG_INFINITY, f32::MAX, 1e-45, f32::from_bits(0x15ae43fd)]);
    for tensor in [floats, Tensor::vector(vec![u64::MAX]), Tensor::vector(vec![i64::MIN])] {
        assert_eq!(Tensor::from_json(&tensor.to_json(), &ty("bool[]")).unwrap(), tensor);
    }
}

#[test]
fn json_lists_take_the_wanted_dtype() {
    let parse = |text, wanted| Tensor::from_json(text, &ty(wanted));
    assert_eq!(parse("[[1, 2.0], [3, 4]]", "u8[n, 2]").unwrap(), Tensor::new([2, 2], vec![1u8, 2, 3, 4]).unwrap());
    assert_eq!(parse("\u{feff}true\r\n", "bool[]").unwrap(), Tensor::scalar(true));
    assert_eq!(parse("[]", "f32[n, 3]").unwrap().shape(), [0, 3]);
    assert_eq!(parse("[[1, 2]]", "c64[n]").unwrap(), Tensor::vector(vec![Complex { re: 1.0, im: 2.0 }]));
    assert_eq!(parse("[1, 2]", "c64[n]").unwrap().shape(), [2]);
    assert_refused(parse("[[1], [2.5]]", "i64[n, 1]"), &["2.5", "i64", "[1, 0]"]);
    assert_refused(parse("[256]", "u8[n]"), &["256", "u8"]);
    assert_refused(parse("[2]", "bool[n]"), &["2", "bool"]);
    assert_refused(parse("[70000]", "f16[n]"), &["70000", "too large"]);
    assert_refused(parse("[9007199254740993.0]", "i64[n]"), &["digits"]);
    assert_refused(parse("[[1, 2], [3]]", "f32[n, m]"), &["list of 2", "[1]"]);
    assert_refused(parse("[[1], 2]", "f32[n, m]"), &["expected a list"]);
    assert_refused(parse("[1, [2]]", "f32[n, m]"), &["expected a number"]);
    assert_refused(parse("[1,\n-Infinity]", "f32[n]"), &["line 2", "\"-inf\""]);
    assert_refused(parse("[1, é]", "f32[n]"), &["near `é]`"]);
    assert_refused(parse("[1, null]", "f32[n]"), &["expected a number", "[1]"]);
    assert_refused(read("x.json", r#"{"x": [1], "x": [2]}"#, "f32[n]"), &["`x` appears twice"]);
}

#[test]
fn npy_in_fortran_order_or_big_endian() {
    let want = Tensor::new([2, 3], vec![1i16, 2, 3, 4, 5, 6]).unwrap();
    let columns = [1i16, 4, 2, 5, 3, 6];
    let little = npy("<i2", "True", "(2, 3)", columns.map(i16::to_le_bytes).as_flattened());
    let big = npy(">i2", "True", "(2, 3)", columns.map(i16::to_be_bytes).as_flattened());
    assert_eq!(read("x.npy", little, "i16[2, 3]").unwrap(), want);
    assert_eq!(read("x.npy", big, "i16[2, 3]").unwrap(), want);
    let complex = npy(">c8", "False", "()", [1f32, 2.0].map(f32::to_be_bytes).as_flattened());
    assert_eq!(read("x.npy", complex, "c64[]").unwrap(), Tensor::scalar(Complex { re: 1.0, im: 2.0 }));
}

#[test]
fn compressed_npz_with_an_array_of_strings() {
    let arrays =
        [("x.npy", npy("|u1", "False", "(500,)", &[7; 500])), ("s.npy", npy("<U1", "False", "()", b"a\0\0\0"))];
    let folder = Folder::new();
    let tensors = files::read_inputs(folder.with("a.npz", compressed(&arrays)), &ports(&[("x", "u8[n]")])).unwrap();
    assert_eq!(tensors.get("x").unwrap(), Tensor::vector(vec![7u8; 500]));
    assert_refused(tensors.get("s"), &["`s`", "<U1"]);
}

#[test]
fn an_npz_inflates_only_the_arrays_that_are_read() {
    const PROMISED: u32 = 1 << 30;
    let header = npy("|u1", "False", &format!("({PROMISED},)"), &[]);
    let mut bytes = compressed(&[("huge.npy", header.clone()), ("x.npy", npy("|u1", "False", "()", &[7]))]);
    // The first entry of the zip's directory states the inflated size at this offset.
    let stated = bytes.windows(4).position(|window| window == b"PK\x01\x02").unwrap() + 24;
    bytes[stated..][..4].copy_from_slice(&(PROMISED + header.len() as u32).to_le_bytes());
    let folder = Folder::new();
    let tensors = Weights::open(folder.with("a.npz", bytes)).unwrap();
    assert_eq!(tensors.get("x").unwrap(), Tensor::scalar(7u8));
    assert_eq!(tensors.type_of("huge").unwrap(), ty("u8[1073741824]"));
    assert_refused(tensors.get("huge"), &["`huge`", "cannot read", "a.npz"]);
}

#[test]
fn a_damaged_npz_is_refused() {
    let folder = Folder::new();
    Tensor::vector(vec![0xabu8; 64]).save(folder.path("x.npz")).unwrap();
    let mut bytes = fs::read(folder.path("x.npz")).unwrap();
    let start = bytes.windows(64).position(|window| window == [0xab; 64]).unwrap();
    bytes[start] = 0;
    assert_refused(read("x.npz", bytes, "u8[n]"), &["checksum"]);
}

#[test]
fn headers_that_promise_too_much_are_refused() {
    assert_refused(read("x.npy", npy("<f4", "False", "(1000000000000,)", &[0; 4]), "f32[n]"), &["promises", "4 bytes"]);
    assert_refused(read("x.npy", npy("<f4", "False", "(1,)", &[0; 8]), "f32[n]"), &["promises", "8 bytes"]);
    let entry =
        |shape: &str, end: u64| format!(r#"{{"x":{{"dtype":"F32","shape":{shape},"data_offsets":[0,{end}]}}}}"#);
    let open = |bytes: Vec<u8>| Weights::open(Folder::new().with("x.safetensors", bytes));
    assert_refused(open(safetensors(&entry("[1000000000000]", 4_000_000_000_000), &[0; 4])), &["`x`", "cut short"]);
    assert_refused(open(safetensors(&entry("[1000000000000]", 4), &[0; 4])), &["`x`", "4 bytes"]);
    assert_refused(open(u64::MAX.to_le_bytes().to_vec()), &["promises"]);
    assert_refused(open(b"version https://git-lfs.github.com/spec/v1\n".to_vec()), &["LFS"]);
}

#[test]
fn misaligned_safetensors_with_a_dtype_that_we_lack() {
    let header = r#"{"odd":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]},"__metadata__":{"format":"pt"},
        "x":{"dtype":"F64","shape":[1],"data_offsets":[1,9]}}"#;
    let folder = Folder::new();
    let path = folder.with("x.safetensors", safetensors(header, &[&[0][..], &1.5f64.to_le_bytes()].concat()));
    let weights = Weights::open(path).unwrap();
    assert_eq!(weights.names().collect::<Vec<_>>(), ["odd", "x"]);
    assert_eq!(weights.get("x").unwrap().as_slice::<f64>().unwrap(), [1.5]);
    assert_refused(weights.type_of("odd"), &["`odd`", "F8_E4M3"]);
    assert_refused(weights.get("odd"), &["`odd`", "F8_E4M3"]);

    let g = Builder::new();
    let diagram = g.finish([("y", g.input("x", "f32[n, 32]").matmul(g.param("odd", (32, 2))))]).unwrap();
    assert_refused(diagram.prepare(Ndarray::new(), &weights).map(drop), &["`odd`", "F8_E4M3"]);
    assert_refused(diagram.quantize(&weights, Quantization::Q8), &["`odd`", "F8_E4M3"]);
}

#[test]
fn the_reference_library_reads_our_safetensors() {
    let (folder, rng) = (Folder::new(), &mut fastrand::Rng::with_seed(2));
    let weights: Weights = DType::ALL.iter().map(|&dtype| (dtype.name(), random(rng, dtype, &[3]))).collect();
    weights.save(folder.path("w.safetensors")).unwrap();
    let bytes = fs::read(folder.path("w.safetensors")).unwrap();
    let theirs = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    for name in weights.names() {
        let view = theirs.tensor(name).unwrap();
        assert_eq!(view.dtype().to_string(), name.to_uppercase());
        assert_eq!(view.data(), weights.get(name).unwrap().as_bytes());
    }
}

#[test]
fn a_checkpoint_has_the_shards_that_its_index_names() {
    let folder = Folder::new();
    for (shard, name, value) in [("one", "a", 1i32), ("two", "b", 2), ("stray", "a", 3)] {
        let weights = Weights::from_iter([(name, Tensor::scalar(value))]);
        weights.save(folder.path(&format!("{shard}.safetensors"))).unwrap();
    }
    assert_refused(Weights::open(folder.0.path()), &["model.safetensors"]);
    let open = |b: &str| {
        let index = format!(r#"{{"metadata": {{}}, "weight_map": {{"a": "one.safetensors", "b": "{b}"}}}}"#);
        folder.with("model.safetensors.index.json", index);
        Weights::open(folder.0.path())
    };
    let weights = open("two.safetensors").unwrap();
    assert_eq!([weights.get("a").unwrap(), weights.get("b").unwrap()], [1i32, 2].map(Tensor::scalar));
    assert_refused(open("one.safetensors"), &["`b`", "lacks"]);
    assert_refused(open("../two.safetensors"), &["outside"]);
}

#[test]
fn weights_save_over_their_own_file() {
    let folder = Folder::new();
    let (path, tensor) = (folder.path("w.safetensors"), Tensor::vector(vec![1.5f32; 10_000]));
    tensor.save(&path).unwrap();
    let mut weights = Weights::open(&path).unwrap();
    weights.insert("first", Tensor::scalar(1u64));
    weights.save(&path).unwrap();
    assert_eq!(weights.get("w").unwrap(), tensor);
    assert_eq!(Weights::open(&path).unwrap().get("w").unwrap(), tensor);
}

#[test]
fn an_unfinished_file_leaves_the_old_one_and_nothing_else() {
    let folder = Folder::new();
    let path = folder.with("x.npy", "old");
    let mut file = AtomicFile::create(&path).unwrap();
    file.write_all(&[0; 100_000]).unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"old");
    drop(file);
    let two = Weights::from_iter([("a", Tensor::scalar(1u8)), ("b", Tensor::scalar(2u8))]);
    assert_refused(two.save(&path), &["one tensor", "a, b"]);
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn a_replaced_file_keeps_its_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = Folder::new();
    let mode = |name| fs::metadata(folder.path(name)).unwrap().permissions().mode();
    let write = |name, text: &str| {
        let mut file = AtomicFile::create(folder.path(name)).unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file.commit().unwrap();
    };
    write("new", "text");
    let path = folder.with("old", "text");
    assert_eq!(mode("new"), mode("old"));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&path, folder.path("link")).unwrap();
    write("link", "changed");
    assert_eq!((fs::read_to_string(&path).unwrap().as_str(), mode("old") & 0o777), ("changed", 0o640));
}

#[test]
fn npy_rows_stream() {
    let folder = Folder::new();
    let mut writer = NpyWriter::create(folder.path("rows.npy"), DType::U8, &[2]).unwrap();
    for _ in 0..500 {
        writer.append(&Tensor::new([2, 2], vec![1u8, 2, 3, 4]).unwrap()).unwrap();
    }
    assert_eq!(writer.append(&Tensor::vector(vec![1u8, 2])).unwrap_err().kind(), ErrorKind::Shape);
    writer.finish().unwrap();
    let rows = Weights::open(folder.path("rows.npy")).unwrap().get("rows").unwrap();
    assert_eq!(rows, Tensor::new([1000, 2], [1u8, 2, 3, 4].repeat(500)).unwrap());
}

#[test]
fn csv_as_people_save_it() {
    let want = Tensor::new([2, 3], vec![1.5f32, -2.0, 3.0, 4.0, 0.25, 6e3]).unwrap();
    for text in [
        "1.5,-2,3\n4,0.25,6e3",
        "\u{feff}a,b,c\r\n1.5,-2,3\r\n4,.25,6E+3\r\n",
        "a,b,c\r1.5,-2,3\r4,0.25,6000\r",
        "Results; 2024, final\n\na,b,c\n1.5,-2,3\n,,\n\n4,0.25,6000\n , ,\n",
        "2024 results,,\na,b,c\n1.5,-2,3\n4,0.25,6000\n",
        "Results\n1.5,-2,3\n4,0.25,6000\n",
        "a\tb\tc\n1.5\t-2\t3\n4\t0.25\t6000\n",
        "a, in cm;b;c\n1,5;-2;3\n;;\n4;0,25;6000\n",
        "1.5;-2;3\n4;0.25;6000\n",
        "1,5\t−2\t3\n4\t0,25\t6000\n",
        "sep=;\n1,5;-2;3\n4;0,25;6000\n",
        "\"1,5\",\"-2\",\"3\"\n\"4\",\"0,25\",\"6000\"\n",
        ",a,b,c,\n, 1.5 , -2,\t3,\n,+4,0.25,6000,\n",
        "\n\n\"a\nb\",\"c \"\"d\"\"\",e\n1.5,-2,3\n4,0.25,\"6000\"",
        "# made on day 3\n1.5e+00 -2.0e+00  3.0e+00\n4.0e+00 2.5e-01 6.0e+03\n",
    ] {
        assert_eq!(read("my data.CSV", text, "f32[n, m]").expect(text), want, "{text}");
    }
}

#[test]
fn csv_drops_and_changes_nothing_in_silence() {
    for (text, wanted, words) in [
        ("a,b\r\n\r\n1,2\r\n\r\n3,x\r\n", "f32[n, 2]", &["line 5, column 2 (`b`)", "`x`"][..]),
        ("\n\"a\nb\",c\n1,2\n,\n3,x", "f32[n, 2]", &["line 6, column 2 (`c`)"]),
        ("1,x\n3,4\n", "f32[n, 2]", &["line 1", "`x`"]),
        ("NA,NA\n3,4\n", "f32[n, 2]", &["line 1", "`NA`"]),
        ("5%,6%\n3,4\n", "f32[n, 2]", &["line 1", "`5%`"]),
        ("a,b\nx,y\n3,4\n", "f32[n, 2]", &["line 2", "`x`"]),
        ("1,2\n3\n", "f32[n, 2]", &["line 2", "1 cells"]),
        ("a,b\n1,\n", "f32[n, 2]", &["line 2", "empty"]),
        ("a,b\n1,2\nTotal,2\n", "f32[n, 2]", &["line 3", "`Total`"]),
        ("1,234\t2\n", "f32[n, 2]", &["line 1", "`1,234`", "thousands"]),
        ("1.234;2\n", "f32[n, 2]", &["line 1", "`1.234`", "thousands"]),
        ("1,5;2\n1.234,5;2\n", "f32[n, 2]", &["line 2", "`1.234,5`"]),
        ("0,1\n0.5,0.25\n", "f32[n, 2]", &["line 1", "columns' numbers"]),
        (",a\n0,5\n", "f32[n, m]", &["line 1", "row numbers"]),
        ("1\n2.5\n", "i32[n]", &["line 2", "2.5", "i32"]),
        ("1e39\n", "f32[n]", &["line 1", "too large"]),
        ("1,2\n3,4\n", "f32[n]", &["2 rows of 2 columns", "f32[n]"]),
        ("a,b\n", "f32[n, 2]", &["no row of numbers"]),
    ] {
        assert_refused(read("x.csv", text, wanted), words);
    }
    assert_refused(read("x.csv", b"a\n\xe9\n1\n", "f32[n]"), &["line 2", "UTF-8"]);
}

#[test]
fn csv_takes_the_wanted_rank() {
    assert_eq!(read("x.csv", "9007199254740993.0\n", "i64[]").unwrap(), Tensor::scalar(9007199254740993i64));
    assert_eq!(read("x.csv", "TRUE,false\n", "bool[n]").unwrap(), Tensor::vector(vec![true, false]));
    assert_eq!(read("x.csv", "x\n1\n2\n", "u8[n]").unwrap(), Tensor::vector(vec![1u8, 2]));
    assert_eq!(read("x.csv", "1,2,3,4\n", "u8[n, c, 2]").unwrap().shape(), [1, 2, 2]);
}

#[test]
fn numbered_csv_columns_are_read_in_the_order_of_their_numbers() {
    let folder = Folder::new();
    for header in ["x0,x10,x2", "X_1,X_3,X_2", "x[0][9],x[1][0],x[0][10]"] {
        let path = folder.with("data.csv", format!("{header}\n1,3,2\n"));
        let want = Tensor::new([1, 3], vec![1u8, 2, 3]).unwrap();
        assert_eq!(files::read_inputs(&path, &ports(&[("x", "u8[n, 3]")])).unwrap().get("x").unwrap(), want);
        assert_eq!(files::read_input(&path, "x", &ty("u8[n, 3]")).unwrap(), want);
    }
}

#[test]
fn csv_columns_go_to_inputs() {
    let inputs = ports(&[("x", "f32[n, 2]"), ("label", "i64[n]")]);
    let bind = |text| files::read_inputs(Folder::new().with("data.csv", text), &inputs);
    let x = Tensor::new([2, 2], vec![0.5f32, 1.0, 2.0, 3.0]).unwrap();
    let want = [x, Tensor::vector(vec![7i64, 8])];
    for text in ["0.5,1,7\n2,3,8\n", "Label,w,h\n7,0.5,1\n8,2,3\n", "x_0,digit,x_1\n0.5,7,1\n2,8,3\n"] {
        let tensors = bind(text).unwrap();
        assert_eq!(["x", "label"].map(|name| tensors.get(name).unwrap()), want);
    }
    assert_refused(bind("a,b,c\n0.5,1,7\n"), &["`a`", "x, label"]);
    assert_refused(bind("x0,x1,label,id\n0.5,1,7,1\n"), &["`id`"]);
    assert_refused(bind("0.5,1,7,1\n"), &["4 columns"]);
    let table = Table::parse("name,age\nAda,36\nAlan,41\n").unwrap();
    assert_eq!(table.read(&[1], &ty("u8[n]")).unwrap(), Tensor::vector(vec![36u8, 41]));
}
