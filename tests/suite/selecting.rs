//! `--select`, which every command on a graph takes.

use marline::{Builder, Diagram};

use crate::scratch::Folder;

#[test]
fn it_keeps_some_outputs_and_the_inputs_that_they_need() {
    let folder = Folder::new();
    let g = Builder::new();
    let minus = (-g.input("x", "f32[n]")).named("minus");
    let diagram = g.finish([("y", minus * 2), ("loss", minus - g.input("label", "f32[n]"))]).unwrap();
    diagram.save(folder.path("g.json")).unwrap();
    folder.stdout("export g.json -o g.onnx");
    for graph in ["g.json", "g.onnx"] {
        let outputs = folder.json(&format!("run {graph} --input x=[1] --select y"));
        assert_eq!((outputs["y"]["data"][0].as_f64(), outputs.get("loss")), (Some(-2.0), None));
    }
    let inner = folder.json("check g.json --expose minus --select minus,y");
    assert_eq!([&inner["outputs"][0]["name"], &inner["outputs"][1]["name"]], ["minus", "y"]);
    folder.stdout("export g.json --select y -o y.onnx");
    folder.stdout("import y.onnx -o y.json");
    assert_eq!(Diagram::load(folder.path("y.json")).unwrap().inputs().len(), 1);
    folder.assert_fails("check g.json --select los", 1, &["did you mean `loss`"]);
}

#[test]
fn the_readme_shows_what_its_command_prints() {
    let readme = include_str!("../../README.md");
    let command = readme.lines().find_map(|line| line.strip_prefix("cargo run --release -- ")).unwrap();
    let output = Folder::new().command(command).current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(readme.contains(&format!("```text\n{printed}```")), "{printed}");
}
