//! The rules that marline applies by itself.

use std::f64::consts::{PI, SQRT_2};

use marline::{Builder, DType, Native, Result, Rewrite, Weights, Wire, keepdims};

use super::ops;
use crate::runs::{build, counting, floats, run};

#[test]
fn every_one_holds() -> Result<()> {
    Rewrite::standard().iter().try_for_each(Rewrite::check)
}

type Spelling = for<'g> fn(&'g Builder, Wire<'g>) -> Wire<'g>;

#[test]
fn what_is_spelt_out_is_recognised() -> Result<()> {
    let spellings: [(&[&str], Spelling); 9] = [
        (&["gelu"], |_, x| x / 2.0 * (1.0 + (x / SQRT_2).erf())),
        (&["gelu"], |_, x| 0.5 * x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.pow(3))).tanh())),
        (&["silu"], |_, x| x * (1.0 / (1.0 + (-x).exp()))),
        (&["rms_norm"], |g, x| g.param("w", [8]) * (x * (x.pow(2).mean(keepdims(3)) + 1e-6).rsqrt())),
        (&["layer_norm"], |g, x| {
            let centred = x - x.mean(keepdims(-1));
            centred / (centred.pow(2).mean(keepdims(-1)) + 1e-5).sqrt() * g.param("w", [8]) + g.param("b", [8])
        }),
        (&["layer_norm"], |_, x| (x - x.mean(keepdims(-1))) / (x.var(keepdims(-1), 0) + 1e-5).sqrt()),
        (&["attention"], |_, x| (x.matmul(x.t()) / 8f64.sqrt()).softmax(-1).matmul(x)),
        (&["attention"], |g, x| ((x * 0.5).matmul(x.t() * 0.5) + g.input("mask", "f32[n, n]")).softmax(3).matmul(x)),
        (&["not", "attention"], |g, x| {
            g.input("hidden", "bool[n]").select(-1e4, x.matmul(x.t())).softmax(-1).matmul(x)
        }),
    ];
    for (wanted, spelling) in spellings {
        let diagram = build(&["f32[batch, 2, n, 8]"], |g, x| vec![spelling(g, x[0])]);
        let recognised = diagram.rewrite(Rewrite::standard())?;
        assert_eq!(ops(&recognised), wanted, "{diagram}\n{recognised}");
    }
    Ok(())
}

#[test]
fn preparing_recognises_across_calls_but_not_in_halves() -> Result<()> {
    let plan = |dtype: DType| {
        let ty = format!("{dtype}[n, 8]");
        let root = build(&[&ty], |_, x| vec![((x[0] * x[0]).mean(keepdims(-1)) + 1e-3).sqrt()]).define("root");
        let diagram = build(&[&ty], |g, x| vec![x[0] / g.root().call(&root, x)[0]]);
        diagram.prepare(Native::new(), &Weights::new()).unwrap().to_string()
    };
    assert!(plan(DType::F32).contains("rms_norm(") && !plan(DType::F16).contains("rms_norm("));
    Ok(())
}

#[test]
fn an_instance_norm_between_reshapes_is_a_group_norm() -> Result<()> {
    let exported = build(&["f32[2, 6, 4, 5]", "f32[3]", "f32[3]"], |_, x| {
        vec![x[0].reshape([2, 3, 40]).group_norm(x[1], x[2], 3, 1e-3).reshape(x[0].shape())]
    });
    let recognised = exported.rewrite(Rewrite::standard())?;
    assert_eq!(ops(&recognised).last().map(|op| op.to_string()).as_deref(), Some("group_norm"), "{recognised}");
    let inputs = [counting([2, 6, 4, 5]), floats([3], &[1.0, -2.0, 0.5]), floats([3], &[0.0, 3.0, -1.0])];
    let [before, after] = [exported, recognised].map(|diagram| run(&diagram, &inputs)[0].to_vec::<f32>().unwrap());
    assert!(before.iter().zip(after).all(|(before, after)| (before - after).abs() < 1e-5));
    Ok(())
}
