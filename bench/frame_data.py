"""Real tensors for the frame's benchmarks: weights, activations and Adam moments."""

from __future__ import annotations

import pydoc_data.topics
from collections.abc import Callable
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

GPT2 = "openai-community/gpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
TRACE = Path(__file__).resolve().parent.parent / "build" / "frame_trace.safetensors"

_TRAINED_LAYERS = 2
_STEPS = 8
_TOKENS = 512

Tensors = list[torch.Tensor]
Convert = Callable[[torch.Tensor], torch.Tensor]


def weights(model: str) -> Tensors:
    """A checkpoint's tensors, without the causal masks that gpt2 stores among them."""
    stored = load_file(hf_hub_download(model, "model.safetensors"))
    return [x for name, x in stored.items() if not name.endswith(".attn.bias")]


def _record_trace() -> None:
    """Trains gpt2's first layers on Python's manual for a few steps, and saves what that leaves."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.manual_seed(0)
    text = pydoc_data.topics.topics["specialnames"]
    tokens = AutoTokenizer.from_pretrained(GPT2)(text, return_tensors="pt").input_ids[0]
    model = AutoModelForCausalLM.from_pretrained(GPT2, n_layer=_TRAINED_LAYERS)
    layers = model.transformer.h
    model.requires_grad_(False)
    optimizer = torch.optim.Adam(layers.requires_grad_().parameters(), lr=1e-4)
    trace = {}
    for name, module in layers.named_modules():
        if name.endswith(("c_attn", "c_fc", "act", "ln_2")):
            module.register_forward_hook(
                lambda _, __, y, name=name: trace.update({f"activation.{name}": y.detach()})
            )
    for batch in tokens[: _STEPS * _TOKENS].view(_STEPS, 1, _TOKENS):
        optimizer.zero_grad()
        model(batch, labels=batch).loss.backward()
        optimizer.step()
    for i, state in enumerate(optimizer.state.values()):
        trace |= {f"first.{i}": state["exp_avg"], f"second.{i}": state["exp_avg_sq"]}
    save_file(trace, TRACE)


def traced(prefix: str, suffix: str = "") -> Tensors:
    if not TRACE.exists():
        _record_trace()
    stored = load_file(TRACE)
    return [x for name, x in stored.items() if name.startswith(prefix) and name.endswith(suffix)]


def _scaled(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """As fp8 checkpoints are made: the largest magnitude becomes the largest finite value."""
    return (x.float() * (torch.finfo(dtype).max / x.abs().max().item())).to(dtype)


def _half_pruned(x: torch.Tensor) -> torch.Tensor:
    """Multiplies by a mask, as torch.nn.utils.prune does, which leaves zeros of both signs."""
    return x * (x.abs() > x.flatten()[:65536].abs().median())


def data_sets() -> dict[str, tuple[Tensors, Convert]]:
    """Each data set as its source tensors, and the conversion that makes it from them."""
    gpt2, smol = weights(GPT2), weights(SMOLLM2)
    return {
        "SmolLM2 bf16": (smol, torch.clone),
        "gpt2 as bf16": (gpt2, torch.Tensor.bfloat16),
        "gpt2 f32": (gpt2, torch.clone),
        "gpt2 as f64": (gpt2, torch.Tensor.double),
        "gpt2 as f16": (gpt2, torch.Tensor.half),
        "gpt2 as e4m3": (gpt2, lambda x: _scaled(x, torch.float8_e4m3fn)),
        "gpt2 as e5m2": (gpt2, lambda x: _scaled(x, torch.float8_e5m2)),
        "SmolLM2 as e4m3": (smol, lambda x: _scaled(x, torch.float8_e4m3fn)),
        "SmolLM2 as f16": (smol, torch.Tensor.half),
        "SmolLM2 as f32": (smol, torch.Tensor.float),
        "SmolLM2 half pruned": (smol, _half_pruned),
        "activations bf16": (traced("activation"), torch.Tensor.bfloat16),
        "ReLU outputs bf16": (traced("activation", "c_fc"), lambda x: x.relu().bfloat16()),
        "Adam first moments f32": (traced("first"), torch.clone),
        "Adam second moments f32": (traced("second"), torch.clone),
        "Adam second moments bf16": (traced("second"), torch.Tensor.bfloat16),
    }
