//! Schedules, clipping, accumulation and groups, and runs that stop and go on.

use std::ops::ControlFlow;

use marline::train::{Decay, Group, Optimizer, Progress, Trainer};
use marline::{Builder, Diagram, Native, Ndarray, Result, Tensor, Weights, nn};

use super::{assert_near, fit, plane, regression, values};
use crate::scratch::{Folder, assert_refused};

/// The gradient of `a.w` is the mean of `x`, and that of `b.w` twice that.
fn slopes() -> Trainer {
    let g = Builder::new();
    let loss = g.input("x", "f32[n]").mean(..) * (g.param("a.w", ()) + 2.0 * g.param("b.w", ()));
    let diagram = g.finish([("loss", loss), ("count", g.dim(marline::Dim::symbol("n") - 1))]).unwrap();
    Trainer::new(&diagram, "loss").optimizer(Optimizer::sgd(0.0)).learning_rate(1.0)
}

fn after_a_step(trainer: Trainer, batches: &[&[f32]]) -> Result<Vec<f64>> {
    let start = Weights::from_iter(["a.w", "b.w"].map(|name| (name, Tensor::scalar(10f32))));
    let mut run = trainer.start(Ndarray::new(), &start)?;
    run.step_over(batches.iter().map(|batch| [Tensor::vector(batch.to_vec())]))?;
    Ok(values(&run.weights()?))
}

#[test]
fn the_rate_warms_up_and_decays() -> Result<()> {
    let rates = |decay| {
        let mut rates = Vec::new();
        let batches = std::iter::repeat(Ok(vec![Tensor::vector(vec![1f32])]));
        slopes()
            .warmup(2)
            .steps(6)
            .decay(decay)
            .fit_batches(Ndarray::new(), batches, &Weights::new(), |progress| {
                rates.push(progress.learning_rate);
                ControlFlow::Continue(())
            })
            .map(|weights| [rates, values(&weights)[..1].to_vec()].concat())
    };
    assert_near(&rates(Decay::Linear)?, &[0.5, 1.0, 1.0, 0.75, 0.5, 0.25, -4.0], 1e-6);
    assert_near(&rates(Decay::Cosine)?, &[0.5, 1.0, 1.0, 0.853553, 0.5, 0.146447, -4.0], 1e-5);
    assert_near(&rates(Decay::InverseSqrt)?[2..4], &[(2.0f64 / 3.0).sqrt(), 0.5f64.sqrt()], 1e-12);
    assert_refused(slopes().decay(Decay::Linear).start(Ndarray::new(), &Weights::new()), &["number of steps"]);
    Ok(())
}

#[test]
fn clipping_scales_all_gradients_alike() -> Result<()> {
    assert_near(&after_a_step(slopes().clip_norm(5f64.sqrt()), &[&[3.0]])?, &[9.0, 8.0], 1e-5);
    assert_near(&after_a_step(slopes().clip_norm(100.0), &[&[3.0]])?, &[7.0, 4.0], 0.0);
    Ok(())
}

#[test]
fn batches_count_by_their_examples_or_by_an_output() -> Result<()> {
    let batches: [&[f32]; 2] = [&[1.0, 1.0, 1.0], &[6.0, 6.0]];
    assert_near(&after_a_step(slopes(), &batches)?, &[7.0, 4.0], 1e-6);
    assert_near(&after_a_step(slopes().weighted_by("count"), &batches)?, &[10.0 - 8.0 / 3.0, 10.0 - 16.0 / 3.0], 1e-6);

    let trainer = Trainer::new(&regression(), "loss").epochs(2);
    let [whole, parts] = [trainer.clone().batch_size(21), trainer.batch_size(7).accumulate(3)]
        .map(|trainer| values(&fit(&trainer, &plane(), &Weights::new()).unwrap()));
    assert_near(&parts, &whole, 1e-6);
    Ok(())
}

#[test]
fn patterns_choose_params_and_their_settings() -> Result<()> {
    assert_eq!(after_a_step(slopes().only("b"), &[&[1.0]])?, [10.0, 8.0]);
    assert_eq!(after_a_step(slopes().only("*.w").freeze("b*"), &[&[1.0]])?, [9.0, 10.0]);
    let groups = slopes().group(Group::new("*").rate_factor(2.0)).group(Group::new("a.w").weight_decay(0.1));
    assert_eq!(after_a_step(groups.clone(), &[&[1.0]])?, [6.0, 6.0]);
    assert_eq!(after_a_step(groups.group(Group::new("b").rate_factor(0.5)), &[&[1.0]])?, [6.0, 9.0]);
    assert_refused(after_a_step(slopes().only("w"), &[&[1.0]]), &["train only `w`"]);
    Ok(())
}

#[test]
fn a_bad_batch_leaves_the_run_as_it_was() -> Result<()> {
    let mut run = slopes().start(Ndarray::new(), &Weights::new())?;
    assert_refused(run.step(&[Tensor::vector(vec![f32::NAN])]), &["NaN at step 1"]);
    assert_refused(run.step(&[]), &["1 tensors"]);
    run.set_learning_rate(0.5)?;
    assert_eq!(run.step(&[Tensor::vector(vec![1f32])])?.learning_rate, 0.5);
    assert_refused(run.save(), &["no `state_file`"]);
    assert_eq!((run.steps_taken(), values(&run.weights()?)), (1, vec![-0.5, -1.0]));
    Ok(())
}

/// Has dropout and running statistics, which a resumed run must pick up too.
fn noisy() -> Diagram {
    let g = Builder::new();
    let hidden = nn::batch_norm(g.scope("norm"), nn::linear(g.scope("in"), g.input("x", "f32[n, 2]"), 8), 1e-5);
    let miss = nn::linear(g.scope("out"), hidden.relu().dropout(0.2), 1).squeeze(1) - g.input("y", "f32[n]");
    g.finish([("loss", (miss * miss).mean(..))]).unwrap()
}

fn until(last: u64, seen: &mut Vec<String>) -> impl FnMut(&Progress) -> ControlFlow<()> {
    move |progress| {
        seen.push(format!("{progress:?}"));
        if progress.step == last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

#[test]
fn a_resumed_run_gives_the_same_bits() -> Result<()> {
    let (folder, none) = (Folder::new(), &Weights::new());
    let trainer = Trainer::new(&noisy(), "loss").accumulate(2).warmup(3).decay(Decay::Cosine).clip_norm(1.0).steps(12);
    let in_memory = |trainer: &Trainer, last, seen: &mut _| {
        trainer.clone().batch_size(4).validation(0.2).fit_with(Native::new(), &plane(), none, until(last, seen))
    };
    let streamed = |trainer: &Trainer, last, seen: &mut _| {
        let batch = |index| Ok(vec![plane()[0].clone(), Tensor::vector(vec![index as f32; 50])]);
        trainer.fit_batches(Native::new(), (0..).map(batch), none, until(last, seen))
    };
    type Run<'a> = &'a dyn Fn(&Trainer, u64, &mut Vec<String>) -> Result<Weights>;
    for (name, run) in [("memory.safetensors", &in_memory as Run), ("stream.safetensors", &streamed)] {
        let (mut unbroken, mut broken) = (Vec::new(), Vec::new());
        let wanted = run(&trainer, 0, &mut unbroken)?;
        let resuming = trainer.clone().state_file(folder.path(name)).resume(true);
        let stages = [2, 5, 11, 0].map(|last| values(&run(&resuming, last, &mut broken).unwrap()));
        assert_eq!((&stages[3], broken), (&values(&wanted), unbroken));
        assert_refused(run(&resuming.clone().seed(1), 0, &mut Vec::new()), &[name, "`seed` is 0", "is 1"]);
        assert_refused(run(&resuming.clip_norm(2.0), 0, &mut Vec::new()), &["`clip norm`"]);
    }
    Ok(())
}

#[test]
fn other_data_and_other_files_are_not_resumed_or_replaced() -> Result<()> {
    let (folder, [x, y], none) = (Folder::new(), plane(), &Weights::new());
    let trainer = Trainer::new(&regression(), "loss").epochs(1).state_file(folder.path("state.safetensors"));
    let weights = fit(&trainer, &[x.clone(), y], none)?;
    assert_refused(fit(&trainer.clone().resume(true), &[x, Tensor::vector(vec![0f32; 50])], none), &["data checksum"]);
    let saved = std::fs::read(folder.path("state.safetensors")).unwrap();
    assert_refused(fit(&trainer, &plane(), none), &["holds an earlier run"]);
    assert_eq!(std::fs::read(folder.path("state.safetensors")).unwrap(), saved);
    weights.save(folder.path("state.safetensors"))?;
    assert_refused(fit(&trainer, &plane(), none), &["not the state of a run"]);
    Ok(())
}

#[cfg(all(unix, feature = "cli"))]
#[test]
fn a_signal_stops_the_command_after_a_step_and_it_goes_on_from_there() -> Result<()> {
    use std::io::{BufRead, BufReader};
    use std::os::unix::process::ExitStatusExt;

    let folder = Folder::new();
    noisy().save(folder.path("noisy.json"))?;
    Weights::from_iter(["x", "y"].into_iter().zip(plane())).save(folder.path("plane.npz"))?;
    let train = "train noisy.json --loss loss --data plane.npz --warmup 5 --clip-norm 1 \
        --group *.bias:lr-scale=2,weight-decay=0 --json";
    let mut endless = folder.command(&format!("{train} --steps 100000000 --report-every 1 -o w.safetensors"));
    let mut child = endless.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(|line| line.unwrap());
    let first = lines.next();
    // SAFETY: the child has not been waited for, so the id is still its own.
    unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };
    let steps = first.into_iter().chain(lines).filter(|line| line.contains("\"step\"")).count() + 3;
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    assert!(!folder.path("w.safetensors").exists());

    let rest = folder.stdout(&format!("{train} --steps {steps} --report-every 1 --resume -o w.safetensors"));
    assert_eq!(rest.matches("\"step\"").count(), 3);
    folder.stdout(&format!("{train} --steps {steps} -o unbroken.safetensors"));
    let [resumed, unbroken] =
        ["w.safetensors", "unbroken.safetensors"].map(|name| std::fs::read(folder.path(name)).unwrap());
    assert_eq!(resumed, unbroken);
    assert!(!folder.path("w.state.safetensors").exists());
    Ok(())
}

#[cfg(feature = "cli")]
#[test]
fn the_command_never_writes_over_an_earlier_run() -> Result<()> {
    let folder = Folder::new();
    noisy().save(folder.path("noisy.json"))?;
    Weights::from_iter(["x", "y"].into_iter().zip(plane())).save(folder.path("plane.npz"))?;
    let train = "train noisy.json --loss loss --data plane.npz --steps 1 -o w.safetensors";
    let keeping = format!("{train} --state w.state.safetensors");
    folder.stdout(&keeping);
    let saved = std::fs::read(folder.path("w.state.safetensors")).unwrap();
    folder.assert_fails(&keeping, 1, &["holds an earlier run"]);
    folder.stdout(&format!("{train} --seed 1"));
    assert_eq!(std::fs::read(folder.path("w.state.1.safetensors")).unwrap(), saved);
    Ok(())
}
