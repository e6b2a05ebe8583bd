//! The laws of the category on seeded random diagrams, both on structure and on results.

use fastrand::Rng;
use marline::{Builder, Diagram, ErrorKind, Functor, OpImage, Result, SourceOp, Tensor, Type, Weights, Wire};

use crate::runs::{build, try_run};

const TYPES: [&str; 3] = ["i64[n]", "i64[n, 2]", "i64[]"];
const LENGTH: usize = 3;

fn for_seeds(law: impl Fn(&mut Rng) -> Result<()>) {
    (0..40).for_each(|seed| law(&mut Rng::with_seed(seed)).unwrap_or_else(|cause| panic!("seed {seed}: {cause}")));
}

/// The first wire binds `n`, so every diagram can run.
fn object(rng: &mut Rng) -> Vec<Type> {
    (0..rng.usize(1..4)).map(|i| TYPES[rng.usize(..if i == 0 { 2 } else { 3 })].parse().unwrap()).collect()
}

/// Any of the types from any other.
fn convert<'g>(x: Wire<'g>, to: &Type) -> Wire<'g> {
    if x.ty() == *to { x } else { x.sum(..).broadcast(to.shape()) }
}

/// A diagram `from → to` with shared and unused wires, params and calls. Integers wrap, so results are exact.
fn morphism(rng: &mut Rng, from: &[Type], to: &[Type]) -> Result<Diagram> {
    let g = Builder::new();
    let mut wires: Vec<Wire> = from.iter().enumerate().map(|(i, ty)| g.input(&format!("x{i}"), ty.clone())).collect();
    for _ in 0..rng.usize(..6) {
        let x = wires[rng.usize(..wires.len())];
        let y = convert(wires[rng.usize(..wires.len())], &x.ty());
        wires.push(match rng.u8(..6) {
            0 => x - y,
            1 => x * y + rng.i64(1..9),
            2 => x.relu() ^ y,
            3 => x * g.root().typed_param(["a", "b"][rng.usize(..2)], "i64[]".parse()?),
            4 if x.rank() > 0 => {
                g.root().call(&morphism(rng, &[x.ty(), y.ty()], &[x.ty()])?.define("inner"), &[x, y])[0]
            }
            _ => -x,
        });
    }
    let output =
        |(i, ty): (usize, &Type)| (format!("y{i}"), convert(wires[rng.usize(wires.len() / 2..wires.len())], ty));
    g.finish(to.iter().enumerate().map(output).collect::<Vec<_>>())
}

/// Diagrams that compose in a row.
fn chain<const N: usize>(rng: &mut Rng) -> [Diagram; N] {
    let objects: Vec<_> = (0..=N).map(|_| object(rng)).collect();
    std::array::from_fn(|i| morphism(rng, &objects[i], &objects[i + 1]).unwrap())
}

fn source(f: &Diagram) -> Vec<Type> {
    f.inputs().iter().map(|port| port.ty().clone()).collect()
}

fn target(f: &Diagram) -> Vec<Type> {
    f.outputs().iter().map(|port| port.ty().clone()).collect()
}

fn arguments(f: &Diagram) -> Vec<Tensor> {
    let mut rng = Rng::with_seed(7);
    let tensor = |ty: &Type| {
        let shape: Vec<usize> =
            ty.shape().iter().map(|dim| dim.constant().map_or(LENGTH, |size| size as usize)).collect();
        Tensor::new(&shape[..], (0..shape.iter().product()).map(|_: usize| rng.i64(-99..99)).collect()).unwrap()
    };
    source(f).iter().map(tensor).collect()
}

fn apply(f: &Diagram, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let mut weights = Weights::new();
    for param in f.params() {
        weights.insert(param.name(), Tensor::scalar(if param.name().ends_with('a') { 3i64 } else { -5 }));
    }
    try_run(f, &weights, inputs)
}

#[track_caller]
fn assert_same(left: Diagram, right: Diagram) -> Result<()> {
    assert!(left.equivalent(&right), "{left}\nis not\n{right}");
    assert_eq!(apply(&left, &arguments(&left))?, apply(&right, &arguments(&left))?);
    Ok(())
}

#[test]
fn then_runs_one_after_the_other_and_tensor_side_by_side() {
    for_seeds(|rng| {
        let ([f, g], [h]) = (chain(rng), chain(rng));
        let x = arguments(&f);
        assert_eq!(apply(&f.clone().then(&g)?, &x)?, apply(&g, &apply(&f, &x)?)?);
        let y = arguments(&h);
        let apart = [apply(&f, &x)?, apply(&h, &y)?].concat();
        assert_eq!(apply(&f.tensor(&h)?, &[x, y].concat())?, apart);
        Ok(())
    });
}

#[test]
fn both_compositions_are_associative() {
    for_seeds(|rng| {
        let [f, g, h] = chain(rng);
        assert_same(f.clone().then(&g)?.then(&h)?, f.clone().then(&g.clone().then(&h)?)?)?;
        assert_same(f.clone().tensor(&g)?.tensor(&h)?, f.tensor(&g.tensor(&h)?)?)
    });
}

#[test]
fn identities_are_units() {
    for_seeds(|rng| {
        let [f] = chain(rng);
        assert_same(Diagram::identity(&source(&f))?.then(&f)?, f.clone())?;
        assert_same(f.clone().then(&Diagram::identity(&target(&f))?)?, f.clone())?;
        assert_same(Diagram::identity(&[])?.tensor(&f)?, f.clone())?;
        assert_same(f.clone().tensor(&Diagram::identity(&[])?)?, f)
    });
}

#[test]
fn the_compositions_interchange() {
    for_seeds(|rng| {
        let ([f, g], [h, k]) = (chain(rng), chain(rng));
        assert_same(f.clone().tensor(&h)?.then(&g.clone().tensor(&k)?)?, f.then(&g)?.tensor(&h.then(&k)?)?)
    });
}

#[test]
fn swap_is_natural_and_its_own_inverse() {
    for_seeds(|rng| {
        let ([f], [g]) = (chain(rng), chain(rng));
        let (a, b) = (source(&f), source(&g));
        let after = f.clone().tensor(&g)?.then(&Diagram::swap(&target(&f), &target(&g))?)?;
        assert_same(after, Diagram::swap(&a, &b)?.then(&g.tensor(&f)?)?)?;
        assert_same(Diagram::swap(&a, &b)?.then(&Diagram::swap(&b, &a)?)?, Diagram::identity(&[a, b].concat())?)
    });
}

#[test]
fn copy_and_discard_are_natural() {
    for_seeds(|rng| {
        let [f] = chain(rng);
        let twice = Diagram::copy(&source(&f))?.then(&f.clone().tensor(&f)?)?;
        assert_same(f.clone().then(&Diagram::copy(&target(&f))?)?, twice)?;
        assert_same(f.clone().then(&Diagram::discard(&target(&f))?)?, Diagram::discard(&source(&f))?)
    });
}

#[test]
fn copy_and_discard_are_a_commutative_comonoid() {
    for_seeds(|rng| {
        let a = object(rng);
        let (copy, id) = (Diagram::copy(&a)?, Diagram::identity(&a)?);
        assert_same(copy.clone().then(&copy.clone().tensor(&id)?)?, copy.clone().then(&id.clone().tensor(&copy)?)?)?;
        assert_same(copy.clone().then(&Diagram::discard(&a)?.tensor(&id)?)?, id)?;
        assert_same(copy.clone().then(&Diagram::swap(&a, &a)?)?, copy)
    });
}

/// Every wire becomes two, and every box is applied to each.
struct Doubled;

impl Functor for Doubled {
    fn map_type(&self, ty: &Type) -> Vec<Type> {
        vec![ty.clone(), ty.clone()]
    }

    fn map_op<'g>(&self, source: &SourceOp<'_, 'g>) -> Result<OpImage<'g>> {
        if source.name() == "call" {
            return Ok(OpImage::expand());
        }
        let side = |i: usize| source.apply(&Vec::from_iter(source.operands().iter().map(|pair| pair[i])))[0];
        Ok(OpImage::wires([side(0), side(1)]))
    }
}

#[test]
fn functors_keep_both_compositions() {
    let functors: [fn(&Diagram) -> Result<Diagram>; 4] =
        [Diagram::inline, |f| f.map(&Doubled), |f| f.scoped("layer"), |f| f.substitute([("n", LENGTH)])];
    for_seeds(|rng| {
        let [f, g] = chain(rng);
        for image in functors {
            assert_same(image(&f.clone().then(&g)?)?, image(&f)?.then(&image(&g)?)?)?;
            assert_same(image(&f.clone().tensor(&g)?)?, image(&f)?.tensor(&image(&g)?)?)?;
            let identity = image(&Diagram::identity(&source(&f))?)?;
            assert_same(Diagram::identity(&source(&identity))?, identity)?;
        }
        Ok(())
    });
}

#[test]
fn functors_keep_results() {
    for_seeds(|rng| {
        let [f] = chain(rng);
        let (x, twice) =
            (arguments(&f), |all: &[Tensor]| Vec::from_iter(all.iter().flat_map(|x| [x.clone(), x.clone()])));
        let y = apply(&f, &x)?;
        assert!(f.inline()?.definitions().is_empty());
        for image in [f.inline()?, f.scoped("layer")?, f.substitute([("n", LENGTH)])?] {
            assert_eq!(apply(&image, &x)?, y);
        }
        assert_eq!(apply(&f.map(&Doubled)?, &twice(&x))?, twice(&y));
        Ok(())
    });
}

#[test]
fn different_morphisms_are_not_equivalent() {
    let pair = ["f32[n]", "f32[n]"];
    let all = [
        build(&pair, |_, x| vec![x[0] - x[1]]),
        build(&pair, |_, x| vec![x[1] - x[0]]),
        build(&pair, |_, x| vec![x[0] + x[1]]),
        build(&pair, |_, x| vec![x[0] + 1.0]),
        build(&pair, |_, x| vec![x[0] + 2.0]),
        build(&pair, |g, x| vec![x[0] + g.param("a", ())]),
        build(&pair, |g, x| vec![x[0] + g.param("b", ())]),
        build(&pair, |_, x| vec![x[0].top_k(1, 0)[0]]),
        build(&pair, |_, x| vec![x[0].top_k(1, 0)[1]]),
        build(&pair, |_, x| vec![x[0]]),
        build(&["f32[m]", "f32[m]"], |_, x| vec![x[0]]),
    ];
    for (i, f) in all.iter().enumerate() {
        all.iter().enumerate().for_each(|(j, g)| assert_eq!(f.equivalent(g), i == j, "{f}\n{g}"));
    }
}

#[test]
fn then_needs_equal_types_and_params_of_one_type() {
    let pass = |ty| build(&[ty], |_, x| x.to_vec());
    assert_eq!(pass("f32[n]").then(&pass("f32[m]")).unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(pass("f32[n]").then(&Diagram::identity(&[]).unwrap()).unwrap_err().kind(), ErrorKind::Arity);
    assert!(pass("f32[n]").then(&pass("f32[m]").substitute([("m", "n")]).unwrap()).is_ok());
    let [short, long] = [2, 3].map(|size| build(&[], |g, _| vec![g.param("w", [size])]));
    assert_eq!(short.clone().tensor(&long).unwrap_err().kind(), ErrorKind::Graph);
    assert_eq!(short.tensor(&long.scoped("other").unwrap()).unwrap().params().len(), 2);
}

#[cfg(feature = "open-hypergraphs-0_3")]
mod open {
    use marline::OpLabel;
    use open_hypergraphs::category::Arrow;
    use open_hypergraphs::lax::{NodeId, OpenHypergraph};

    use super::*;
    use crate::scratch::assert_refused;

    type Open = OpenHypergraph<Type, OpLabel>;

    #[test]
    fn both_compositions_are_those_of_open_hypergraphs() {
        for_seeds(|rng| {
            let [f, g] = chain(rng);
            let (open_f, open_g) = (Open::from(&f), Open::from(&g));
            assert_same(open_f.compose(&open_g).unwrap().try_into()?, f.clone().then(&g)?)?;
            assert_same(open_f.tensor(&open_g).try_into()?, f.tensor(&g)?)
        });
    }

    #[test]
    fn a_hypergraph_is_checked_on_its_way_in() -> Result<()> {
        let (ty, label): (Type, _) = ("f32[n]".parse()?, OpLabel::new("neg", serde_json::json!({}))?);
        let changed = |change: fn(&mut Open)| {
            let mut open = Open::singleton(label.clone(), vec![ty.clone()], vec![ty.clone()]);
            change(&mut open);
            Diagram::try_from(open)
        };
        assert!(changed(|_| {})?.equivalent(&build(&["f32[n]"], |_, x| vec![-x[0]])));
        assert_refused(changed(|open| open.unify(NodeId(0), NodeId(1))), &["two producers"]);
        assert_refused(changed(|open| open.hypergraph.adjacency[0].sources[0] = NodeId(1)), &["cycle"]);
        assert_refused(changed(|open| open.sources.clear()), &["nothing produces"]);
        assert_refused(changed(|open| open.targets[0] = NodeId(9)), &["no node 9"]);
        assert_refused(changed(|open| open.hypergraph.nodes[1] = "i8[]".parse().unwrap()), &["stated to give"]);
        Ok(())
    }
}
