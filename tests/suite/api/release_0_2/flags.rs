//! The commands and flags that are new.

use crate::scratch::Folder;

const COMMANDS: &str = "
    check: --expose --cut --select;
    show: --wires --expose --cut --select;
    run: --expose --cut --select --max-turns;
    bench: --expose --cut --select --max-turns;
    verify: --expose --cut --select --max-turns;
    draw: --rule --expose --cut --select;
    import: --dim --seed;
    export: --adapter --merge --weights --expose --cut --select;
    generate: -f --file --messages --batch-file --logprobs --adapter --merge --cache-mib --cache-dtype
        --prompt-lookup --draft --max-batch --beams --min-p --presence-penalty --frequency-penalty --logit-bias
        --stop --json-schema --grammar --regex;
    chat: --adapter --merge --cache-mib --cache-dtype --prompt-lookup --draft --beams --min-p --presence-penalty
        --frequency-penalty --logit-bias --stop --json-schema --grammar --regex;
    embed: --adapter --merge --image --prompt-name;
    rerank: --adapter --merge -f --file --format --field;
    classify: --adapter --merge -f --file --format --field --labels --template --multi-label;
    tag: --revision --quantize --adapter --merge -f --file --format --field --json --backend --threads;
    transcribe: --revision --quantize --adapter --merge --output-format --json --language --translate --prompt
        --beams --temperature --no-fallback --backend --threads;
    serve: --host --port --api-key --allow-origin --max-requests --quantize --adapter --merge --threads --cache-mib
        --cache-dtype --prompt-lookup --draft --max-batch;
    rewrite: --rules -o --output --json --expose --cut --select;
    quantize: --weights --to -o --output --expose --cut --select;
    grad: --expose --cut --select;
    train: --only --group --steps --accumulate --weighted-by --warmup --schedule --clip-norm --report-every --resume
        --state --save-every --expose --cut --select;
    finetune: --revision --quantize --adapter --data --field --label-field -o --output --resume --json --rank
        --alpha --rslora --dropout --targets --epochs --steps --batch-size --accumulate --learning-rate --warmup
        --max-tokens --validation --validation-data --report-every --save-every --seed --backend --threads;
    merge: --revision --adapter -o --output;
";

#[test]
fn every_command_has_its_flags() {
    let folder = Folder::new();
    for (command, flags) in COMMANDS.split(';').filter_map(|entry| entry.trim().split_once(':')) {
        let help = folder.stdout(&format!("{command} --help"));
        let options = help.lines().filter(|line| line.trim_start().starts_with('-'));
        let known: Vec<&str> = options.flat_map(|line| line.split([' ', ','])).collect();
        for flag in flags.split_whitespace() {
            assert!(known.contains(&flag), "`marline {command}` has lost {flag}");
        }
    }
}

/// Status 1 is for the files, which are absent. A value that is not known gives status 2.
#[test]
fn flags_keep_their_values() {
    let train = "train g.json --loss y --data x.npz -o w.npz";
    let calls = [
        ("quantize g.json -o h.json --to", "bf16 q8 q4"),
        ("generate . --prompt a --quantize", "bf16 q8 q4"),
        ("generate . --prompt a --cache-dtype", "f32 f16"),
        ("transcribe m a.wav --output-format", "text srt vtt json"),
        (&format!("{train} --schedule"), "linear cosine inverse-sqrt"),
        (&format!("{train} --group"), "a:lr-scale=2,weight-decay=0"),
        ("finetune m --data x.jsonl --lr", "0.1"),
    ];
    let folder = Folder::new();
    for (call, values) in calls {
        for value in values.split(' ') {
            folder.assert_fails(&format!("{call} {value}"), 1, &[]);
        }
    }
}
