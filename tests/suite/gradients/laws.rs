//! What holds of every gradient, and what is refused.

use fastrand::Rng;
use marline::{Builder, DType, Diagram, ErrorKind, Tensor, Type, Weights};

use super::{assert_first_order, diagram, numbers, random, run};
use crate::scratch::assert_refused;

const MATRIX: &str = "f64[n, n]";

/// A random smooth map from two matrices to two, whose wires are shared and discarded freely.
fn random_map(seed: u64) -> Diagram {
    diagram(&[MATRIX; 2], |_, inputs| {
        let (mut rng, mut wires) = (Rng::with_seed(seed), inputs.to_vec());
        for _ in 0..rng.usize(0..8) {
            let [a, b] = [(); 2].map(|()| wires[rng.usize(..wires.len())]);
            wires.push(match rng.u8(..7) {
                0 => a + b,
                1 => a * b,
                2 => a.matmul(b).tanh(),
                3 => a.t(),
                4 => a.softmax(0),
                5 => a - b.mean(1),
                _ => a.gelu(),
            });
        }
        vec![wires[rng.usize(..wires.len())], wires[wires.len() - 1]]
    })
}

/// `R[f ; g] = (copy ⊗ id) ; (id ⊗ f ⊗ id) ; (id ⊗ R[g]) ; R[f]`
#[test]
fn the_chain_rule() -> marline::Result<()> {
    let pair: &[Type] = &[MATRIX.parse()?, MATRIX.parse()?];
    let id = Diagram::identity(pair)?;
    for seed in 0..40 {
        let (f, g, mut rng) = (random_map(2 * seed), random_map(2 * seed + 1), Rng::with_seed(seed));
        let whole = f.clone().then(&g)?.reverse_derivative()?;
        let parts = Diagram::copy(pair)?
            .tensor(&id)?
            .then(&id.clone().tensor(&f)?.tensor(&id)?)?
            .then(&id.clone().tensor(&g.reverse_derivative()?)?)?
            .then(&f.reverse_derivative()?)?;
        let point: Vec<Tensor> = (0..4).map(|_| random(&mut rng, &pair[0])).collect();
        let [left, right] =
            [whole, parts].map(|side| run(&side, &point, &Weights::new()).iter().flat_map(numbers).collect::<Vec<_>>());
        assert_eq!((left.len(), right.len()), (18, 18));
        assert!(left.iter().zip(&right).all(|(a, b)| (a - b).abs() < 1e-12), "seed {seed}: {left:?} and {right:?}");
        assert_first_order(&f, seed);
    }
    Ok(())
}

#[test]
fn copying_becomes_adding_and_discarding_becomes_zero() -> marline::Result<()> {
    let ty: &[Type] = &["f32[n]".parse()?];
    let sum = diagram(&["f32[n]"; 3], |_, x| vec![x[1] + x[2]]);
    assert!(Diagram::copy(ty)?.reverse_derivative()?.equivalent(&sum));
    assert!(
        Diagram::discard(ty)?.reverse_derivative()?.equivalent(&diagram(&["f32[n]"], |_, x| vec![x[0].full_like(0)]))
    );
    Ok(())
}

#[test]
fn names_and_unused_wires() -> marline::Result<()> {
    let g = Builder::new();
    let (x, _) = (g.input("x", "f32[]"), g.param("spare", ["v"]));
    let first = g.finish([("cube", x * x * x)])?.grad("cube", &["spare", "x"])?;
    let weights = Weights::from_iter([("spare", Tensor::vector(vec![1f32, 2.0]))]);
    let at_two = |diagram| run(diagram, &[Tensor::scalar(2f32)], &weights).iter().map(numbers).collect::<Vec<_>>();
    assert_eq!(at_two(&first), [vec![8.0], vec![0.0, 0.0], vec![12.0]]);
    let second = first.grad("grad.x", &["x"])?;
    assert_eq!(second.outputs().iter().map(|port| port.name()).collect::<Vec<_>>(), ["grad.x", "grad.grad.x"]);
    assert_eq!(at_two(&second.grad("grad.grad.x", &["x"])?), [[12.0], [6.0]]);
    Ok(())
}

#[test]
fn refusals_name_the_wire() {
    let f = diagram(&["f32[n]", "i64[n]"], |_, x| {
        vec![(x[0] * x[1]).sum(..), x[0], x[1].sum(..), x[0].cast(DType::C64).named("z").abs().sum(..)]
    });
    assert_eq!(f.grad("y0", &["x1"]).unwrap_err().kind(), ErrorKind::DType);
    assert_refused(f.grad("y0", &["x1"]), &["`x1`", "i64[n]"]);
    assert_refused(f.grad("y1", &["x0"]), &["`y1`", "scalar"]);
    assert_refused(f.grad("y2", &["x0"]), &["`y2`", "i64[]"]);
    assert_refused(f.grad("y3", &["x0"]), &["abs", "`z`", "complex"]);
    assert_refused(f.grad("y0", &["x00"]), &["`x00`", "did you mean `x0`"]);
    assert_refused(f.grad("loss", &["x0"]), &["no output `loss`"]);
    assert_refused(f.grad("y0", &["x0", "x0"]), &["`x0`", "twice"]);
}

#[test]
fn a_long_chain_needs_no_deep_stack_and_few_new_boxes() {
    const LENGTH: usize = 20_000;
    let work = || {
        let chain = diagram(&["f64[]"], |_, x| vec![(0..LENGTH).fold(x[0], |y, _| y + x[0])]);
        let gradient = chain.grad("y0", &["x0"]).unwrap();
        assert!(gradient.boxes().count() <= 2 * LENGTH + 1);
        assert_eq!(numbers(&run(&gradient, &[Tensor::scalar(1.0)], &Weights::new())[1]), [LENGTH as f64 + 1.0]);
    };
    std::thread::Builder::new().stack_size(256 * 1024).spawn(work).unwrap().join().unwrap();
}

#[cfg(feature = "cli")]
#[test]
fn the_command_writes_a_graph_that_finds_its_weights() -> marline::Result<()> {
    let (folder, g) = (crate::scratch::Folder::new(), Builder::new());
    let loss = (g.input("x", "i32[]") * g.param("w", ())).pow(2);
    g.finish([("loss", loss)])?.with_weights_location("w.safetensors").save(folder.path("model.json"))?;
    Tensor::scalar(3f32).save(folder.path("w.safetensors"))?;
    std::fs::create_dir(folder.path("out")).unwrap();
    folder.stdout("grad model.json --of loss -o out/slope.json");
    assert_eq!(Diagram::load(folder.path("out/slope.json"))?.weights_location(), Some("../w.safetensors"));
    assert_eq!(folder.json("run out/slope.json --input x=2")["grad.w"]["data"][0], 24.0);
    folder.assert_fails("grad model.json --of loss --wrt w,x -o out/slope.json", 1, &["`x`", "i32[]"]);
    Ok(())
}
