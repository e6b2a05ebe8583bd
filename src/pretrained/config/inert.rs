//! Settings that any `config.json` may hold, and that change nothing in what a loaded model computes.

pub(crate) const INERT: &[&str] = &[
    // Where the checkpoint came from.
    "finetuning_task",
    "is_llama_config",
    "name_or_path",
    "transformers_version",
    "unsloth_fixed",
    "unsloth_version",
    // Training.
    "attention_dropout",
    "attention_probs_dropout_prob",
    "classifier_dropout",
    "gradient_checkpointing",
    "hidden_dropout_prob",
    "initializer_range",
    "pretraining_tp",
    // How other programs store, run and report it.
    "attn_implementation",
    "chunk_size_feed_forward",
    "dtype",
    "output_past",
    "return_dict",
    "task_specific_params",
    "tf_legacy_loss",
    "torch_dtype",
    "torchscript",
    "transformers.js_config",
    "use_bfloat16",
    // Read by the tasks that they matter to.
    "id2label",
    "label2id",
    "num_labels",
    "prefix",
    "problem_type",
    "sep_token_id",
    "tie_encoder_decoder",
    "tie_word_embeddings",
    "tokenizer_class",
];
