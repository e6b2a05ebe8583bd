//! Nothing is lost: what cannot be saved is refused before it is computed, and no failure leaves litter or aborts.

use std::fs;

use marline::{Builder, Tensor, Weights};
use serde_json::json;

use crate::pretrained::fixture::Tiny;
use crate::scratch::{Folder, assert_mentions, body, graph_file};

/// `g.json` gives `y = sum(x * w)` in f32, with `w` of this type, and `x.json` has examples.
fn project(param: &str) -> Folder {
    let folder = Folder::new();
    let ops = json!([
        {"op": "cast", "in": ["w"], "out": ["wide"], "dtype": "f32"},
        {"op": "mul", "in": ["x", "wide"], "out": ["terms"]},
        {"op": "sum", "in": ["terms"], "out": ["y"]},
    ]);
    let mut main = body("f32[n]", ops);
    main["params"] = json!([{"name": "w", "type": param}]);
    folder.with("g.json", graph_file(main, json!({})).to_string());
    folder.with("x.json", r#"{"x": [1, 2]}"#);
    folder
}

fn names(folder: &Folder) -> Vec<String> {
    let entries = fs::read_dir(folder.0.path()).unwrap();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// `assert_fails` also holds standard output, where the epochs would be, to be empty.
#[test]
fn train_refuses_before_its_first_step_what_it_could_not_save() {
    let train = "train g.json --loss y --data x.json";
    let folder = project("bf16[]");
    folder.assert_fails(&format!("{train} -o w.npz"), 1, &["`w`", "bf16", ".safetensors"]);
    folder.assert_fails(&format!("{train} -o absent/w.json"), 1, &["cannot write", "absent"]);
    folder.assert_fails(&format!("{train} -o w.json/"), 1, &["cannot write"]);
    folder.assert_fails(&format!("{train} -o {}.json", "w".repeat(300)), 1, &["cannot write"]);
    assert_eq!(names(&folder), ["g.json", "x.json"]);

    let folder = project("f32[]");
    let header = r#"{"w": {"dtype": "F32", "shape": [], "data_offsets": [0, 4]},
        "spare": {"dtype": "F8_E4M3", "shape": [], "data_offsets": [4, 5]}}"#;
    folder.with("fp8.safetensors", [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0; 5]].concat());
    folder.assert_fails(&format!("{train} --weights fp8.safetensors -o w.safetensors"), 1, &["`spare`", "F8_E4M3"]);

    let spare = Tensor::vector(vec![0xA5u8; 100_000]);
    Weights::from_iter([("w", Tensor::scalar(1f32)), ("spare", spare)]).save(folder.path("damaged.npz")).unwrap();
    let mut bytes = fs::read(folder.path("damaged.npz")).unwrap();
    bytes[90_000] = 0;
    folder.with("damaged.npz", bytes);
    folder.assert_fails(&format!("{train} --weights damaged.npz -o w.npz"), 1, &["`spare`"]);

    // What counts is the dtype that is saved, not the one that training starts from.
    Tensor::scalar(marline::bf16::ONE).save(folder.path("w.safetensors")).unwrap();
    folder.stdout(&format!("{train} --weights w.safetensors -o w.npz"));
}

#[test]
fn other_commands_refuse_an_output_before_they_compute() {
    let folder = Folder::new();
    let g = Builder::new();
    let y = g.input("x", "bf16[n]");
    g.finish([("y", y), ("top", y.argmax(0))]).unwrap().save(folder.path("g.json")).unwrap();
    // The work itself would fail too, with another message.
    folder.assert_fails("run g.json --input x=[] -o y.safetensors", 1, &["argmax"]);
    folder.assert_fails("run g.json --input x=[] -o y.npz", 1, &["`y`", "bf16"]);
    folder.assert_fails("run g.json --input x=[] -o absent/y.json", 1, &["cannot write"]);
    folder.assert_fails("grad g.json --of top -o absent/g.json", 1, &["cannot write"]);
    folder.assert_fails("draw g.json --definition none -o absent/g.svg", 1, &["cannot write"]);
}

#[test]
fn a_graph_is_not_written_under_another_formats_extension() {
    let folder = project("f32[]");
    let data = folder.with("train.npz", "data");
    for command in ["grad g.json --of y", "rewrite g.json", "quantize g.json --to q8", "import m.onnx", "export m"] {
        for name in ["train.npz", "out.GGUF", "out.svg"] {
            folder.assert_fails(&format!("{command} -o {name}"), 2, &[name, "NAME.json"]);
        }
    }
    folder.assert_fails("quantize g.json --to q8 -o small.onnx", 2, &["marline export"]);
    folder.assert_fails("run g.json --inputs x.json -o y.gguf", 2, &["y.gguf", ".safetensors"]);
    folder.assert_fails("run g.json --inputs x.json --weights absent.pth", 1, &["cannot read", "absent.pth"]);
    assert_eq!(names(&folder), ["g.json", "train.npz", "x.json"]);
    assert_eq!(fs::read(data).unwrap(), b"data");
}

#[test]
fn quantize_names_its_weights_as_the_other_commands_do() {
    let folder = project("f32[]");
    folder.with("w.json", r#"{"w": {"dtype": "f32", "shape": [], "data": [2]}}"#);
    folder.stdout("quantize g.json --weights w.json --to q8 -o small.json");
    assert!(folder.path("small.weights.safetensors").exists());
}

#[test]
fn two_graph_files_never_share_their_weights() {
    let folder = Folder::new();
    let tiny = Tiny::new("llama");
    let export = |name: &str| {
        let mut command = folder.command(&format!("export --quantize q8 -o {name}"));
        command.arg(tiny.path()).output().unwrap()
    };
    for name in ["m.v1", "m.v2", "m.json", "m.json", "m.v1"] {
        assert!(export(name).status.success(), "{name}");
    }
    for (name, owner) in [("m", "m.json"), ("m.v1.json", "m.v1")] {
        assert_mentions(String::from_utf8(export(name).stderr).unwrap(), &["would replace", owner]);
    }
    let expected = ["m.json", "m.q8.safetensors", "m.v1", "m.v1.q8.safetensors", "m.v2", "m.v2.q8.safetensors"];
    assert_eq!(names(&folder), expected);
}

#[cfg(unix)]
#[test]
fn a_signal_leaves_the_old_file_and_no_other() {
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::Stdio;

    let tiny = Tiny::new("bert");
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let folder = Folder::new();
        let path = folder.with("rows.npy", "old");
        let mut command = folder.command("embed --file - --format lines -o rows.npy");
        // The tests may themselves be running in the background, with Ctrl-C ignored.
        let heed_ctrl_c = || {
            // SAFETY: the default action runs none of our code.
            unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
            Ok(())
        };
        // SAFETY: `signal` may be called between a fork and an exec.
        unsafe { command.pre_exec(heed_ctrl_c) };
        let mut child = command.arg(tiny.path()).stdin(Stdio::piped()).spawn().unwrap();
        let mut open_input = child.stdin.take().unwrap();
        std::io::Write::write_all(&mut open_input, b"a text\n").unwrap();
        while names(&folder).len() == 1 {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        // SAFETY: the child has not been waited for, so the id is still its own.
        unsafe { libc::kill(child.id() as i32, signal) };
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        assert_eq!(names(&folder), ["rows.npy"]);
        assert_eq!(fs::read_to_string(path).unwrap(), "old");
    }
}

/// Runs `y = sum(x)` on a file, with 64 MB for the process's data.
#[cfg(target_os = "linux")]
fn sum_in_little_memory(folder: &Folder, ty: &str, file: &str) -> std::process::Output {
    let g = Builder::new();
    g.finish([("y", g.input("x", ty).sum(..))]).unwrap().save(folder.path("g.json")).unwrap();
    let script = format!("ulimit -c 0; ulimit -d 65536; exec \"$0\" run g.json --threads 1 --input x={file}");
    let mut shell = std::process::Command::new("sh");
    shell.current_dir(folder.0.path()).args(["-c", &script, env!("CARGO_BIN_EXE_marline")]).output().unwrap()
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_memory_cannot_hold_is_an_error() {
    let folder = Folder::new();
    let numbers = 9_000_000;
    folder.with("column.csv", "1\n".repeat(numbers));
    folder.with("row.csv", "1,".repeat(numbers));
    folder.with("list.json", format!("[{}1]", "1,".repeat(numbers)));
    let starts: [(&str, &[u8]); 3] = [
        ("text.json", b"["),
        ("header.safetensors", &90_000_000u64.to_le_bytes()),
        ("header.npy", &[b"\x93NUMPY\x02\x00", &90_000_000u32.to_le_bytes()[..]].concat()),
    ];
    for (name, start) in starts {
        fs::File::options().append(true).open(folder.with(name, start)).unwrap().set_len(95_000_000).unwrap();
    }
    for name in names(&folder) {
        let output = sum_in_little_memory(&folder, "f64[n]", &name);
        assert_mentions(String::from_utf8_lossy(&output.stderr), &["cannot allocate", &name]);
        assert_eq!(output.status.code(), Some(1), "{name}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_long_column_takes_memory_in_proportion() {
    let folder = Folder::new();
    folder.with("x.csv", "1\n".repeat(2_000_000));
    let output = sum_in_little_memory(&folder, "i32[n]", "x.csv");
    assert!(output.stdout.ends_with(b"\n2000000\n"), "{output:?}");
}
