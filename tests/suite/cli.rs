//! The commands on graphs, run as a user runs them.

use std::fs;
use std::process::{Command, Stdio};

use marline::{Tensor, Weights};
use serde_json::json;

use crate::scratch::{Folder, body, graph_file};

/// A folder whose `model/graph.json` gives `y = x @ w` and `top = argmax(y)`, with its weights beside it.
fn project() -> Folder {
    let folder = Folder::new();
    let ops = json!([{"op": "matmul", "in": ["x", "w"], "out": ["y"]}, {"op": "argmax", "in": ["y"], "out": ["top"]}]);
    let mut file = graph_file(body("f32[n, 2]", ops), json!({}));
    file["weights"] = "w.safetensors".into();
    file["main"]["params"] = json!([{"name": "w", "type": "f32[2]"}]);
    file["main"]["outputs"] = json!([{"name": "y"}, {"name": "top"}]);
    folder.with("model/graph.json", file.to_string());
    Tensor::vector(vec![10f32, 1.0]).save(folder.path("model/w.safetensors")).unwrap();
    folder
}

#[test]
fn check_and_show_need_no_weights() {
    let folder = project();
    assert!(folder.stdout("show model/graph.json --plan --backend ndarray").contains("matmul"));
    fs::remove_file(folder.path("model/w.safetensors")).unwrap();
    let signature = folder.json("check model/graph.json");
    assert_eq!(signature["outputs"], json!([{"name": "y", "type": "f32[n]"}, {"name": "top", "type": "i64[]"}]));
    assert_eq!(signature["params"], json!([{"name": "w", "type": "f32[2]"}]));
    assert!(folder.stdout("check model/graph.json").contains("n >= 1"));
    assert!(folder.stdout("show model/graph.json").contains("y: f32[n] = matmul(x, w)"));
    assert!(folder.stdout("show model/graph.json --lowered").contains("reshape"));
    folder.assert_fails("run model/graph.json --input x=[[1,2]]", 1, &["w.safetensors"]);
}

#[test]
fn run_takes_inputs_in_every_form() {
    let folder = project();
    let x = Tensor::new([2, 2], vec![1f32, 2.0, 3.0, 4.5]).unwrap();
    folder.with("x.csv", "a;b\n1;2\n3;4,5\n");
    let mut forms = vec!["--input x=[[1,2],[3,4.5]]".to_owned(), "--input x=x.csv".into(), "--inputs x.csv".into()];
    for name in ["x.npy", "x.npz", "x.json", "x.safetensors"] {
        x.save(folder.path(name)).unwrap();
        forms.extend([format!("--input x={name}"), format!("--inputs {name}")]);
    }
    for (form, backend) in forms.iter().zip(["native", "ndarray"].iter().cycle()) {
        let printed = folder.stdout(&format!("run model/graph.json {form} --backend {backend} --threads 2"));
        assert_eq!(printed, "y: f32[2]\n[12.  34.5]\n\ntop: i64[]\n1\n", "{form}");
    }
    Weights::from_iter([("w", Tensor::vector(vec![0f32, 2.0]))]).save(folder.path("model.safetensors")).unwrap();
    let y = &folder.json("run model/graph.json --inputs x.npz --weights .")["y"];
    assert_eq!(*y, json!({"dtype": "f32", "shape": [2], "data": [4.0, 9.0]}));
}

#[test]
fn quantize_writes_a_graph_that_runs_with_rounded_weights() {
    let folder = Folder::new();
    let product = json!([{"op": "matmul", "in": ["x", "w"], "out": ["y"]}]);
    let mut file = graph_file(body("f32[n, 32]", product), json!({}));
    file["weights"] = "w.safetensors".into();
    file["main"]["params"] = json!([{"name": "w", "type": "f32[32, 32]"}]);
    folder.with("graph.json", file.to_string());
    // The last term is too small for either format to keep.
    let weights = (0..32 * 32).map(|index| if index < 32 { 127.0 } else { 1.0 + 1e-3f32 }).collect();
    Tensor::new([32, 32], weights).unwrap().save(folder.path("w.safetensors")).unwrap();
    Tensor::new([1, 32], vec![127f32; 32]).unwrap().save(folder.path("x.npy")).unwrap();
    for format in ["q8", "bf16"] {
        folder.stdout(&format!("quantize graph.json --to {format} -o {format}.json"));
        let y = &folder.json(&format!("run {format}.json --input x=x.npy"))["y"]["data"];
        assert_eq!(*y, json!(vec![127.0 * 158.0; 32]), "{format}");
    }
    folder.assert_fails("quantize graph.json --to q8 -o graph.json", 2, &["would replace the graph file"]);
}

#[test]
fn random_inputs_are_seeded() {
    let folder = project();
    let run = |seed: u8| folder.json(&format!("run model/graph.json --random --dim n=5 --seed {seed}"));
    assert_eq!(run(1)["y"]["shape"], json!([5]));
    assert_eq!(run(1), run(1));
    assert_ne!(run(1), run(2));
}

#[test]
fn faults_exit_1_and_bad_calls_exit_2() {
    let folder = project();
    for (flags, status, words) in [
        ("--json", 1, &["x: f32[n, 2]", "--input"][..]),
        ("--input z=1", 1, &["`z`", "[x]"]),
        ("--input x=[[1,2,3]]", 1, &["`x`", "f32[1, 3]"]),
        ("--input x=[[1,2],[3]]", 1, &["`x`", "list of 2"]),
        ("--input x=absent.npy", 1, &["absent.npy"]),
        ("--input x=[[1,2]] --dim n=3", 1, &["n = 3"]),
        ("--input x=[[1,2]] --weights model/absent.safetensors", 1, &["cannot read", "absent.safetensors"]),
        ("--input x=[[1,2]] --output both.npy", 1, &["y, top"]),
        ("--random", 1, &["--dim n="]),
        ("--random --dim n=0", 1, &["argmax"]),
        ("--random --dim n=1000000000000000000", 1, &["too large"]),
        ("--input x", 2, &["`=`"]),
        ("--input x=1 --input x=2", 2, &["twice"]),
        ("--input x=[[1,2]] --output model/graph.json", 2, &["graph file"]),
        ("--random --threads 0", 2, &["--threads"]),
        ("--random --output y.txt", 2, &[".safetensors"]),
    ] {
        folder.assert_fails(&format!("run model/graph.json {flags}"), status, words);
    }
}

#[test]
fn an_output_may_be_an_input_and_a_failed_run_keeps_it() {
    let folder = project();
    let x = Tensor::new([1, 2], vec![1f32, 2.0]).unwrap();
    x.save(folder.path("x.safetensors")).unwrap();
    folder.assert_fails("run model/graph.json --input x=[] --output x.safetensors", 1, &["argmax"]);
    assert_eq!(folder.stdout("run model/graph.json --inputs x.safetensors --output x.safetensors"), "");
    assert_eq!(Weights::open(folder.path("x.safetensors")).unwrap().get("y").unwrap(), Tensor::vector(vec![12f32]));
}

#[test]
fn no_output_replaces_a_graph_or_its_weights() {
    let folder = project();
    fs::copy(folder.path("model/w.safetensors"), folder.path("model.safetensors")).unwrap();
    let files = ["model/graph.json", "model/w.safetensors", "model.safetensors"];
    let contents = || files.map(|name| fs::read(folder.path(name)).unwrap());
    let (before, run) = (contents(), "run model/graph.json --input x=[[1,2]]");
    for (arguments, what) in [
        (format!("{run} -o model/../model/w.safetensors"), "weights"),
        (format!("{run} --weights model.safetensors -o model.safetensors"), "weights"),
        (format!("{run} --weights . -o model.safetensors"), "weights"),
        ("grad model/graph.json --of y -o model/graph.json".into(), "graph file"),
    ] {
        folder.assert_fails(&arguments, 2, &["would replace", what]);
    }
    folder.assert_fails("grad model/graph.json --of y -o model/w.safetensors", 2, &["weights"]);
    assert!(contents() == before);
}

/// A cap on the size of files fails a write as a full disk does, or with its signal kills the process mid-write.
#[cfg(unix)]
#[test]
fn a_full_disk_or_a_killed_process_leaves_the_old_file() {
    let folder = project();
    for (trap, status) in [("trap '' XFSZ;", Some(1)), ("", None)] {
        for name in ["old.safetensors", "old.npz", "old.json"] {
            let path = folder.with(name, "old");
            let run = format!("run model/graph.json --random --dim n=50000 --output {name}");
            let script = format!("{trap} ulimit -c 0; ulimit -f 16; exec \"$0\" {run}");
            let mut shell = Command::new("sh");
            let output =
                shell.current_dir(folder.0.path()).args(["-c", &script, env!("CARGO_BIN_EXE_marline")]).output();
            assert_eq!(output.as_ref().unwrap().status.code(), status, "{output:?}");
            assert_eq!(fs::read_to_string(path).unwrap(), "old");
        }
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = project();
    for arguments in ["run model/graph.json --inputs absent.npy", "check model/graph.json", "completions zsh", "--help"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = folder.command(arguments);
        let status = command.stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(status.code(), Some(arguments.contains("absent").into()), "{arguments}");
    }
}

#[test]
fn bench_counts_the_work_of_each_kernel() {
    let report = project().json("bench model/graph.json --random --dim n=1000 --runs 3 --profile --backend ndarray");
    let [least, median, most, prepare] =
        ["min_ms", "median_ms", "max_ms", "prepare_ms"].map(|key| report[key].as_f64().unwrap());
    assert!(least <= median && median <= most && prepare > 0.0, "{report}");
    let kernels = report["kernels"].as_array().unwrap();
    let matmul = kernels.iter().find(|kernel| kernel["name"].as_str().unwrap().starts_with("matmul")).unwrap();
    let flops = matmul["gflops"].as_f64().unwrap() * matmul["ms"].as_f64().unwrap() * 1e6;
    assert_eq!(flops.round(), 2.0 * 1000.0 * 2.0);
}

#[test]
fn every_command_has_an_example_and_completions() {
    let folder = Folder::new();
    let (help, completions) = (folder.stdout("--help"), folder.stdout("completions fish"));
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    let commands: Vec<&str> = listed.filter(|command| *command != "help").collect();
    assert!(commands.contains(&"run"), "{help}");
    for command in commands {
        let help = folder.stdout(&format!("{command} --help"));
        let examples = help.split_once("Example").map_or("", |(_, examples)| examples);
        assert!(examples.contains(&format!("marline {command} ")), "`{command}` has no example");
        assert!(completions.contains(&format!("\"{command}\"")), "`{command}` is not completed");
    }
}

#[test]
fn verify_reports_each_output() {
    let folder = project();
    let report = folder.json("verify model/graph.json --random --dim n=100");
    assert!(report["outputs"][0]["error"].as_f64().unwrap() <= 1e-4, "{report}");
    assert_eq!(report["outputs"][1], json!({"name": "top", "type": "i64[]", "error": 0.0}));
    let swapped = folder.json("verify model/graph.json --random --dim n=100 --backend ndarray");
    assert_eq!(swapped["outputs"][1], report["outputs"][1]);
    folder.assert_fails("verify model/graph.json --random --dim n=1 --tolerance nan", 2, &["--tolerance"]);
}

#[test]
fn show_gives_the_cost_as_formulas() {
    let table = project().stdout("show model/graph.json --cost");
    let rows: Vec<String> = table.lines().map(|row| Vec::from_iter(row.split_whitespace()).join(" ")).collect();
    assert_eq!(rows, ["FLOPs 5*n", "matmul 4*n", "argmax n", "parameters 2", "parameter bytes 8"]);
}

#[test]
fn draw_writes_a_picture_even_of_a_graph_that_fails() {
    let folder = project();
    folder.stdout("draw model/graph.json -o graph.svg --depth 2 --direction down");
    assert!(fs::read_to_string(folder.path("graph.svg")).unwrap().contains(">argmax</text>"));
    folder.assert_fails("draw model/graph.json -o graph.png", 2, &["graph.png", ".svg"]);
    folder.assert_fails("draw model/graph.json -o graph.svg --definition layer", 1, &["`layer`"]);
    folder.with("bad.json", fs::read_to_string(folder.path("model/graph.json")).unwrap().replace("f32[2]", "f32[3]"));
    folder.assert_fails("draw bad.json -o bad.svg", 1, &["cannot contract 2 with 3"]);
    assert!(fs::read_to_string(folder.path("bad.svg")).unwrap().contains("cannot contract 2 with 3"));
}
