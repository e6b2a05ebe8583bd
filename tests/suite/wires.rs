//! Inner wires by name.

use marline::{Builder, Diagram, Port, Result, Tensor};

use crate::runs::{build, run};
use crate::scratch::assert_refused;

/// Two layers of `(2 x)²`, and the sum.
fn model() -> Result<Diagram> {
    let g = Builder::new();
    let doubled = (g.input("x", "f32[m]") * 2.0).named("doubled");
    let layer = g.finish([("y", doubled * doubled)])?.define("layer");
    let g = Builder::new();
    let call = |x, index| g.scope("layers").at(index).call(&layer, &[x])[0].named(&format!("layers.{index}"));
    g.finish([("loss", (0..2).fold(g.input("x", "f32[n]"), call).sum(..))])
}

fn names(ports: Vec<Port>) -> Vec<String> {
    ports.iter().map(|port| port.name().to_owned()).collect()
}

fn at(diagram: &Diagram, x: f32) -> Vec<f32> {
    run(diagram, &[Tensor::vector(vec![x])]).iter().map(|tensor| tensor.to_vec::<f32>().unwrap()[0]).collect()
}

#[test]
fn wires_within_calls_have_their_scopes_and_the_callers_symbols() -> Result<()> {
    let wires = model()?.wires()?;
    assert_eq!(wires[2].to_string(), "layers.0.doubled: f32[n]");
    assert_eq!(names(wires)[..5], ["x", "layers.0.x", "layers.0.doubled", "layers.0.y", "layers.0"]);
    Ok(())
}

#[test]
fn exposing_opens_only_the_calls_that_it_has_to() -> Result<()> {
    let exposed = model()?.expose(&["layers.1.doubled", "layers.0", "loss", "x"])?;
    assert_eq!(names(exposed.outputs()), ["loss", "layers.1.doubled", "layers.0", "x"]);
    assert_eq!(at(&exposed, 3.0), [5184.0, 72.0, 36.0, 3.0]);
    assert_eq!(exposed.boxes().filter(|op| op.name() == "call").count(), 1);
    Ok(())
}

#[test]
fn a_cut_wire_is_an_input_and_the_halves_compose() -> Result<()> {
    let back = model()?.cut(&["layers.1.doubled"])?;
    assert_eq!((names(back.inputs()), at(&back, 5.0)), (vec!["layers.1.doubled".to_owned()], vec![25.0]));
    let front = model()?.expose(&["layers.1.doubled"])?.select_outputs(&["layers.1.doubled"])?;
    assert_eq!(at(&front.then(&back)?, 3.0), at(&model()?, 3.0));
    Ok(())
}

#[test]
fn gradients_reach_inner_wires_and_pass_them() -> Result<()> {
    let gradient = model()?.grad("loss", &["layers.1.doubled", "layers.0", "x"])?;
    assert_eq!(names(gradient.outputs())[1], "grad.layers.1.doubled");
    assert_eq!(at(&gradient, 1.0), [64.0, 16.0, 32.0, 256.0]);
    let constant = build(&["f32[1]"], |_, x| vec![(x[0] * x[0].full_like(2).named("two")).sum(..)]);
    assert_eq!(at(&constant.grad("y0", &["two"])?, 7.0), [14.0, 7.0]);
    Ok(())
}

#[test]
fn a_name_has_to_mean_one_wire() -> Result<()> {
    assert_refused(model()?.expose(&["layers.1.dubled"]), &["no wire `layers.1.dubled`", "`layers.1.doubled`"]);
    let twice = build(&["f32[n]"], |_, x| vec![x[0].sin().named("h").cos().named("h")]);
    assert_refused(twice.cut(&["h"]), &["2 wires are named `h`"]);
    Ok(())
}

#[cfg(feature = "cli")]
#[test]
fn the_commands_take_them() -> Result<()> {
    let folder = crate::scratch::Folder::new();
    model()?.save(folder.path("g.json"))?;
    assert!(folder.stdout("show g.json --wires").contains("layers.1.doubled: f32[n]\n"));
    assert_eq!(folder.json("run g.json --expose layers.0.doubled --input x=[3]")["layers.0.doubled"]["data"][0], 6.0);
    assert_eq!(folder.json("run g.json --cut layers.0 --input layers.0=[1]")["loss"]["data"][0], 4.0);
    folder.stdout("grad g.json --of loss --wrt layers.0 -o h.json");
    assert_eq!(folder.json("run h.json --input x=[1]")["grad.layers.0"]["data"][0], 32.0);
    folder.assert_fails("draw g.json --expose nothing -o g.svg", 1, &["no wire `nothing`"]);
    Ok(())
}
