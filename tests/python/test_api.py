"""The promise about programs: one written against a release works with every later one.

These lists are never edited, only added to. A new name or a new optional parameter breaks none of them.
"""

import dataclasses
import inspect
import operator
import re

import marline
import pytest
from marline import _ops, _speech

SIGNATURES = """
    Builder();
    Builder.branch(self, condition, then, otherwise, *operands, scope='');
    Builder.call(self, definition, *operands, scope='');
    Builder.constant(self, value);
    Builder.einsum(self, equation, *operands);
    Builder.finish(self, outputs=None, /, **named);
    Builder.input(self, name, type);
    Builder.op(self, name, /, *arguments, **attributes);
    Builder.param(self, name, type_or_value);
    Builder.repeat_while(self, body, *carries, scope='');
    Builder.scan(self, body, carries, sequences, *, scope='');
    Definition(diagram, name);
    Diagram.checkpoint(self, *definitions);
    Diagram.copy(*types);
    Diagram.cut(self, *wires);
    Diagram.define(self, name);
    Diagram.discard(*types);
    Diagram.draw(self, path, *, depth=0, direction=None);
    Diagram.equivalent(self, other);
    Diagram.expose(self, *wires);
    Diagram.from_json(text);
    Diagram.from_onnx(path, *, sizes=None);
    Diagram.from_pretrained(model, *, revision=None, quantize=None);
    Diagram.grad(self, of, wrt=None);
    Diagram.id(*types);
    Diagram.inline(self);
    Diagram.jvp(self, wrt);
    Diagram.params_as_inputs(self, *names);
    Diagram.prepare(self, *, threads=None, max_turns=None);
    Diagram.quantize(self, to);
    Diagram.reverse_derivative(self);
    Diagram.rewrite(self, *rules);
    Diagram.run(self, inputs, *, sizes=None);
    Diagram.save(self, path);
    Diagram.scoped(self, scope);
    Diagram.select_outputs(self, *names);
    Diagram.substitute(self, /, **sizes);
    Diagram.swap(left, right);
    Diagram.to_json(self);
    Diagram.vmap(self, inputs=None, batch='batch');
    Diagram.wiring(types, outputs);
    Diagram.with_weights(self, weights);
    Dim(text);
    Embedder(model, *, revision=None, quantize=None, threads=None);
    Embedder.embed(self, texts, *, prompt_name=None, prefix=None);
    Generator(model, *, revision=None, quantize=None, threads=None, cache_bytes=None, cache_dtype=None,
        max_batch=None, prompt_lookup=False, draft=None);
    Generator.generate(self, prompt, **sampling);
    Generator.generate_many(self, prompts, **sampling);
    Generator.stream(self, prompt, **sampling);
    ImageClassifier(model, *, labels=None, template=None, multi_label=False, revision=None, quantize=None,
        threads=None);
    ImageClassifier.classify(self, image);
    ImageEmbedder(model, *, revision=None, quantize=None, threads=None);
    ImageEmbedder.embed(self, image);
    InferenceSession(path_or_bytes, sess_options=None, providers=None, provider_options=None);
    InferenceSession.get_inputs(self);
    InferenceSession.get_outputs(self);
    InferenceSession.get_providers(self);
    InferenceSession.get_session_options(self);
    InferenceSession.run(self, output_names, input_feed, run_options=None);
    Program(diagram, *, threads=None, max_turns=None);
    Program.run(self, inputs, *, sizes=None);
    Reranker(model, *, revision=None, quantize=None, threads=None);
    Reranker.rerank(self, query, texts);
    Reranker.score(self, query, texts);
    Rule(name, left, right, *types, finite=False, tolerance=None);
    SessionOptions(intra_op_num_threads=0, inter_op_num_threads=0, execution_mode=ExecutionMode.ORT_SEQUENTIAL,
        graph_optimization_level=GraphOptimizationLevel.ORT_ENABLE_ALL, enable_cpu_mem_arena=True,
        enable_mem_pattern=True, log_severity_level=-1);
    SessionOptions.add_session_config_entry(self, key, value);
    Stream.close(self);
    Stream.finish(self);
    Tagger(model, *, revision=None, quantize=None, threads=None);
    Tagger.tag(self, texts);
    TextClassifier(model, *, revision=None, quantize=None, threads=None);
    TextClassifier.classify(self, texts, *, labels=None, template=None, multi_label=False);
    Transcriber(model, *, revision=None, quantize=None, threads=None);
    Transcriber.stream(self, audio, *, rate=None, **options);
    Transcriber.transcribe(self, audio, *, rate=None, **options);
    Wire.named(self, name);
    from_torch(module, example, *, dynamic_axes=None, output_names=None, **export_options);
    load(path);
    load_weights(path);
    save_weights(path, weights);
    trace(function, /, *types, **named_types);
"""

# Every class, with its fields, properties and operators.
ATTRIBUTES = """
    Builder:;
    Completion: text content reasoning tool_calls tokens logprobs prompt_tokens cached_tokens finish __str__;
    DTypeError:;
    Definition: diagram name;
    Diagram: __call__ __lshift__ __matmul__ __rmatmul__ __rshift__ __str__ inputs ops outputs params weights wires;
    Dim: text __add__ __floordiv__ __mul__ __radd__ __rfloordiv__ __rmul__ __rsub__ __sub__;
    Embedder: dimensions max_tokens model quantize revision threads;
    Entity: label text start end score;
    Error: kind op location;
    ExecutionMode: ORT_SEQUENTIAL ORT_PARALLEL;
    FileError:;
    Generator: context_length model quantize revision threads;
    GraphOptimizationLevel: ORT_DISABLE_ALL ORT_ENABLE_BASIC ORT_ENABLE_EXTENDED ORT_ENABLE_ALL;
    ImageClassifier: model quantize revision threads;
    ImageEmbedder: dimensions model quantize revision threads;
    InferenceSession:;
    InputError:;
    Logprob: token logprob top;
    ModelWarning:;
    NodeArg: name type shape;
    PanicError:;
    Port: name dtype shape type;
    Prediction: index label score;
    Program: __call__ __str__ inputs outputs;
    Ranked: index score;
    Reranker: model quantize revision threads;
    Rule: name left right;
    Sampling:;
    Segment: start end text;
    SessionOptions: intra_op_num_threads inter_op_num_threads execution_mode graph_optimization_level
        enable_cpu_mem_arena enable_mem_pattern log_severity_level;
    ShapeError:;
    Stream: __enter__ __exit__ __iter__ __next__;
    Tagger: model quantize revision threads;
    TextClassifier: model quantize revision threads;
    ToolCall: id name arguments;
    TopLogprob: token logprob;
    Transcriber: model quantize revision threads;
    Transcript: text language duration segments;
    Wire: T __abs__ __add__ __and__ __bool__ __eq__ __floordiv__ __ge__ __getitem__ __gt__ __invert__ __iter__ __le__
        __lt__ __matmul__ __mod__ __mul__ __ne__ __neg__ __or__ __pow__ __radd__ __rand__ __rfloordiv__ __rmatmul__
        __rmod__ __rmul__ __ror__ __rpow__ __rsub__ __rtruediv__ __rxor__ __sub__ __truediv__ __xor__ ndim type
        builder dtype shape;
"""

# The ops that are methods, with their attributes in order.
BUILDER_OPS = """
    arange(dtype,start,stop,step) cosine_window(dtype,size,terms,periodic) dim(value) full(type,value)
"""
WIRE_OPS = """
    abs add affine_grid(sizes,align_corners) all(axes,keepdims) and_ any(axes,keepdims) argmax(axis,keepdims,nan)
    argmin(axis,keepdims,nan) assume(type) atan attention(causal,scale,fill,dropout) batch_norm(eps,momentum)
    bind(binds) broadcast(shape) cast(dtype) ceil compress(axis,binds) concat(axis)
    conv(strides,dilation,padding,groups) conv_transpose(strides,dilation,padding,groups,sizes) cos
    cross_entropy(ignore,smoothing) cumprod(axis) cumsum(axis) dequantize div dropout(rate) eq erf exp expm1
    fft(inverse) floor floor_div fold(shape,window,strides,dilation,padding) gather(axis) ge gelu(approximate)
    grid_sample(mode,padding,align_corners) group_norm(groups,eps) gt identity is_nan layer_norm(eps) le log log1p
    log_softmax(axis) lt matmul max(axes,keepdims) maximum mean(axes,keepdims) min(axes,keepdims) minimum mod mul
    narrow(axis,start,length) ne neg non_max_suppression(binds) nonzero(binds) norm(axes,keepdims) not_ or_
    pad(padding,value) pow prod(axes,keepdims) quantized_matmul random_bits(shape) random_normal(type)
    random_uniform(type) reduce_window(kind,window,strides,dilation,padding,count_padding) relu resample(axes)
    reshape(shape) rms_norm(eps) roi_align(size,scale,samples,aligned,max) rotary round routed_matmul(format) rsqrt
    scatter_add(axis) scatter_along_axis(axis,combine) sigmoid sign silu sin slice(axis,start,stop,step)
    softmax(axis) split(axis,parts,sizes) sqrt squeeze(axis) std(axes,keepdims,ddof) stft(hop,onesided)
    stop_gradient sub sum(axes,keepdims) take_along_axis(axis) tanh top_k(k,axis) transpose(perm)
    unfold(window,strides,dilation,padding) unique(binds) unsqueeze(axis) var(axes,keepdims,ddof) where xor
"""

SAMPLING = """
    max_tokens ignore_eos beams temperature top_k top_p min_p seed repetition_penalty presence_penalty
    frequency_penalty logit_bias stop logprobs json_schema regex grammar tools tool_choice
"""
TRANSCRIBING = "language translate prompt beams temperature fallback"

BASES = {
    "ShapeError": (marline.Error, ValueError),
    "InputError": (marline.Error, ValueError),
    "DTypeError": (marline.Error, TypeError),
    "FileError": (marline.Error, OSError),
    "PanicError": (marline.Error, RuntimeError),
    "ModelWarning": (UserWarning,),
}


def entries(text):
    return [" ".join(entry.split()) for entry in text.split(";") if entry.strip()]


def assert_accepts_as_before(now, before):
    """Every call that fitted the old signature fits the new one, and means the same."""
    names = list(now.parameters)
    for position, old in enumerate(before.parameters.values()):
        if old.kind in (old.VAR_POSITIONAL, old.VAR_KEYWORD):
            assert any(new.kind == old.kind for new in now.parameters.values()), old
            continue
        new = now.parameters[old.name]
        assert new.kind in (old.kind, old.POSITIONAL_OR_KEYWORD), old
        assert old.kind == old.KEYWORD_ONLY or names.index(old.name) == position, old
        assert old.default is old.empty or new.default == old.default, old
    for new in now.parameters.values():
        is_optional = new.default is not new.empty or new.kind in (new.VAR_POSITIONAL, new.VAR_KEYWORD)
        assert is_optional or new.name in before.parameters, new


@pytest.mark.parametrize("entry", entries(SIGNATURES), ids=lambda entry: entry.partition("(")[0])
def test_a_function_keeps_its_signature(entry):
    path, _, parameters = entry.partition("(")
    assert path.partition(".")[0] in marline.__all__
    before = inspect.signature(eval(f"lambda {parameters.removesuffix(')')}: None", vars(marline).copy()))
    assert_accepts_as_before(inspect.signature(operator.attrgetter(path)(marline)), before)


def samples():
    """An object of each class that sets attributes as it is made."""
    diagram = marline.trace(operator.neg, "f32[n]")
    rule = marline.Rule("same", operator.neg, operator.neg, "f32[n]")
    wire = marline.Builder().input("x", "f32[]")
    return [wire, diagram.define("minus"), diagram.prepare(), rule, marline.SessionOptions()]


def test_a_class_keeps_its_attributes():
    objects = samples()
    for entry in entries(ATTRIBUTES):
        name, _, wanted = entry.partition(":")
        assert name in marline.__all__
        own = getattr(marline, name)
        known = {key for base in own.__mro__[:-1] for key in vars(base)} | set(getattr(own, "__members__", ()))
        known |= {key for sample in objects if type(sample) is own for key in vars(sample)}
        if dataclasses.is_dataclass(own):
            known |= {field.name for field in dataclasses.fields(own)}
        assert set(wanted.split()) <= known, name


@pytest.mark.parametrize("owner", [marline.Builder, marline.Wire])
def test_an_op_keeps_its_method_and_attributes(owner):
    ops = BUILDER_OPS if owner is marline.Builder else WIRE_OPS
    for method, attributes in re.findall(r"(\w+)(?:\((.*?)\))?", ops):
        wanted = attributes.split(",") if attributes else []
        assert hasattr(owner, method)
        assert _ops.ATTRIBUTES[method.removesuffix("_")][: len(wanted)] == wanted, method


def test_options_keep_their_names_and_errors_their_bases():
    assert set(SAMPLING.split()) <= marline.Sampling.__annotations__.keys()
    assert set(TRANSCRIBING.split()) <= _speech.Options.__annotations__.keys()
    for name, bases in BASES.items():
        assert all(issubclass(getattr(marline, name), base) for base in bases), name
    assert isinstance(marline.__version__, str)
