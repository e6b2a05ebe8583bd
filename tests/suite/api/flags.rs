//! Every command, with the flags that it keeps.

use crate::scratch::Folder;

const COMMANDS: &str = "
    check: --json;
    show: --lowered --plan --cost --weights --backend --threads;
    run: -o --output --json --weights --input --inputs --random --dim --seed --backend --threads;
    bench: --runs --profile --json --weights --input --inputs --random --dim --seed --backend --threads;
    verify: --tolerance --json --weights --input --inputs --random --dim --seed --backend --threads;
    draw: -o --output --depth --definition --direction --unroll;
    import: -o --output;
    export: --revision --quantize -o --output --cache;
    generate: -p --prompt --chat --json --revision --quantize --system --backend --threads --max-tokens
        --temperature --top-k --top-p --repetition-penalty --seed --ignore-eos;
    chat: --revision --quantize --system --backend --threads --max-tokens --temperature --top-k --top-p
        --repetition-penalty --seed --ignore-eos;
    embed: --revision --quantize -f --file --format --field --prefix -o --output --json --backend --threads;
    rerank: --revision --quantize -q --query --json --backend --threads;
    classify: --revision --quantize --top --json --backend --threads;
    grad: --of --wrt -o --output;
    train: --loss --data -o --output --weights --from-scratch --freeze --epochs --batch-size --optimizer
        --learning-rate --cosine-decay --momentum --weight-decay --validation --seed --json --backend --threads;
    completions:;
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
