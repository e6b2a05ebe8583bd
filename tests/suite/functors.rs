//! Functors written outside the crate.

use marline::{
    Builder, DType, Diagram, Error, ErrorKind, Functor, Ndarray, OpImage, Result, SourceOp, Tensor, Type, Weights,
};

use crate::scratch::assert_refused;

/// Forward-mode differentiation: a float wire becomes its value and its rate of change.
struct Dual;

impl Functor for Dual {
    fn map_type(&self, ty: &Type) -> Vec<Type> {
        vec![ty.clone(); if ty.dtype().is_float() { 2 } else { 1 }]
    }

    fn map_op<'g>(&self, source: &SourceOp<'_, 'g>) -> Result<OpImage<'g>> {
        Ok(OpImage::wires(match (source.name(), &source.operands().concat()[..]) {
            ("full" | "param", []) => source.apply(&[]).into_iter().flat_map(|x| [x, x.full_like(0)]).collect(),
            ("add", &[a, da, b, db]) => vec![a + b, da + db],
            ("mul", &[a, da, b, db]) => vec![a * b, da * b + a * db],
            ("div", &[a, da, b, db]) => vec![a / b, (da - a / b * db) / b],
            ("neg" | "sum", &[a, da]) => [source.apply(&[a]), source.apply(&[da])].concat(),
            ("exp", &[a, da]) => vec![a.exp(), a.exp() * da],
            ("gt", &[a, _, b, _]) => vec![a.gt(b)],
            _ => return Ok(OpImage::expand()),
        }))
    }
}

/// A functor that keeps types, from its rule for ops.
struct Ops(for<'g> fn(&SourceOp<'_, 'g>) -> Result<OpImage<'g>>);

impl Functor for Ops {
    fn map_op<'g>(&self, source: &SourceOp<'_, 'g>) -> Result<OpImage<'g>> {
        self.0(source)
    }
}

fn unary(ty: &str, f: impl for<'g> Fn(marline::Wire<'g>) -> marline::Wire<'g>) -> Diagram {
    let g = Builder::new();
    g.finish([("y", f(g.input("x", ty)))]).unwrap()
}

/// The sum of the states of a recurrence that has a branch, a call, a param and a derived op within it.
fn recurrence() -> Result<Diagram> {
    let gate = unary("f64[]", |x| (x * x.builder().root().typed_param("w", x.ty())).sigmoid()).define("gate");
    let called = unary("f64[]", |x| x.builder().scope("gate").call(&gate, &[x])[0]).define("called");
    let g = Builder::new();
    let (state, row) = (g.input("state", "f64[]"), g.input("row", "f64[]"));
    let next = g.root().branch(row.gt(0.0), &called, &unary("f64[]", |x| x * x).define("square"), &[state + row])[0];
    let cell = g.finish([("next", next), ("seen", next)])?.define("cell");
    Ok(unary("f64[t]", |x| x.builder().scope("loop").scan(&cell, &[x.sum(..)], &[x])[1].sum(..)))
}

#[test]
fn one_wire_becomes_two_through_call_if_and_scan() -> Result<()> {
    let (f, weights) = (recurrence()?, Weights::from_iter([("loop.gate.w", Tensor::scalar(1.5))]));
    let dual = Diagram::from_json(&f.map(&Dual)?.to_json()?)?;
    assert_eq!(dual.inputs().iter().map(ToString::to_string).collect::<Vec<_>>(), ["x.0: f64[t]", "x.1: f64[t]"]);
    assert_eq!(dual.definitions().len(), f.definitions().len());

    // Forward mode along a direction agrees with reverse mode.
    let (x, direction) = (Tensor::vector(vec![0.5, -0.25, 0.75]), [1.0, 2.0, -3.0]);
    let forward = dual.prepare(Ndarray::new(), &weights)?.run(&[x.clone(), Tensor::vector(direction.to_vec())])?;
    let reverse = f.grad("y", &["x"])?.prepare(Ndarray::new(), &weights)?.run(&[x])?;
    let slope: f64 = reverse[1].as_slice::<f64>()?.iter().zip(direction).map(|(g, dx)| g * dx).sum();
    assert_eq!(forward[0], reverse[0]);
    assert!(slope.abs() > 0.1 && (forward[1].as_slice::<f64>()?[0] - slope).abs() < 1e-12, "{forward:?} {slope}");
    Ok(())
}

#[test]
fn composition_is_preserved() -> Result<()> {
    let (f, g) = (unary("f32[n]", |x| x.sigmoid() * x), unary("f32[n]", |x| (-x).exp().sum(..)));
    assert!(f.clone().then(&g)?.map(&Dual)?.equivalent(&f.map(&Dual)?.then(&g.map(&Dual)?)?));
    assert!(f.clone().tensor(&g)?.map(&Dual)?.equivalent(&f.map(&Dual)?.tensor(&g.map(&Dual)?)?));
    Ok(())
}

#[test]
fn a_rule_replaces_an_op_everywhere() -> Result<()> {
    let hard = Ops(|source| {
        Ok(match source.name() {
            "sigmoid" => OpImage::wires([source.operands()[0][0].gt(0.0).cast(DType::F64)]),
            _ => OpImage::expand(),
        })
    });
    let listing = recurrence()?.map(&hard)?.to_string();
    assert!(listing.contains("cast(") && !listing.contains("sigmoid") && !listing.contains("exp("), "{listing}");
    Ok(())
}

#[test]
fn errors_name_the_rule_at_fault() {
    let absent = unary("f32[n]", |x| x.rsqrt()).map(&Dual);
    assert_eq!(absent.as_ref().unwrap_err().kind(), ErrorKind::Functor);
    assert_refused(absent, &["no rule for `sqrt`", "definition of `rsqrt`", "functors.rs"]);

    let f = unary("f32[n]", |x| x.sin());
    let mistyped = Ops(|source| Ok(OpImage::wires([source.operands()[0][0].sum(..)])));
    assert_refused(f.map(&mistyped), &["rule for `sin`", "gives (f32[]), not (f32[n])"]);
    assert_refused(f.map(&Ops(|_| Ok(OpImage::wires([])))), &["rule for `sin`", "gives ()"]);
    let mistaken = Ops(|source| Ok(OpImage::wires([source.operands()[0][0].sum(3)])));
    assert_refused(f.map(&mistaken), &["rule for `sin`", "no axis 3"]);
    assert_refused(
        f.map(&Ops(|_| Err(Error::new(ErrorKind::Unsupported, "not today")))),
        &["rule for `sin`", "not today"],
    );
}

#[test]
fn keeping_a_call_translates_its_definition() -> Result<()> {
    let swap = Ops(|source| match (source.name(), &source.operands().concat()[..]) {
        ("sigmoid", &[x]) => Ok(OpImage::wires([x.tanh()])),
        _ => Ok(OpImage::keep()),
    });
    let listing = recurrence()?.map(&swap)?.to_string();
    assert!(listing.contains("tanh") && !listing.contains("sigmoid"), "{listing}");
    Ok(())
}

#[test]
fn keeping_an_op_that_ignores_the_new_type_blames_its_rule() {
    struct Widen;
    impl Functor for Widen {
        fn map_type(&self, ty: &Type) -> Vec<Type> {
            vec![ty.with_dtype(DType::F64)]
        }

        fn map_op<'g>(&self, _: &SourceOp<'_, 'g>) -> Result<OpImage<'g>> {
            Ok(OpImage::keep())
        }
    }
    assert_eq!(unary("f32[n]", |x| x.sin()).map(&Widen).unwrap().outputs()[0].to_string(), "y: f64[n]");
    let scaled = unary("f32[n]", |x| x * x.builder().param("w", ()));
    assert_refused(scaled.map(&Widen), &["rule for `param` gives (f32[]), not (f64[])"]);
}

#[test]
fn a_rule_sees_its_scope_its_attributes_and_its_producers() -> Result<()> {
    let layer = unary("f32[n]", |x| (-x).softmax(0) + x.softmax(0)).define("layer");
    let stack =
        unary("f32[n]", |x| (0..3).fold(x, |x, index| x.builder().scope("layers").at(index).call(&layer, &[x])[0]));
    let ablated = stack.map(&Ops(|source| {
        let follows_negation = source.operation().producer(0).is_some_and(|producer| producer.name() == "neg");
        let is_target = follows_negation && source.attributes()["axis"] == 0 && source.scope() == "layers.1";
        Ok(if is_target { OpImage::wires([source.operands()[0][0].full_like(0)]) } else { OpImage::keep() })
    }))?;
    let softmaxes = |call: marline::Operation| call.definitions()[0].diagram().to_string().matches("softmax").count();
    assert_eq!(ablated.boxes().map(softmaxes).collect::<Vec<_>>(), [2, 1, 2]);
    assert_eq!(ablated.definitions().len(), 2);
    Ok(())
}
