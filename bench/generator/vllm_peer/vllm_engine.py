"""vLLM's own scheduler, unpatched, with no model behind it.

A benchmark plays the part of the model: it takes each step from `Engine.schedule`, and gives it
back to `Engine.finish`. The script must run in the environment that `ensure_vllm` makes.
"""

import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

# vLLM reads these when it is imported. With them it contacts nothing, and leaves stdout alone.
os.environ.update(
    VLLM_NO_USAGE_STATS="1",
    DO_NOT_TRACK="1",
    VLLM_HOST_IP="127.0.0.1",
    HF_HUB_OFFLINE="1",
    VLLM_LOGGING_LEVEL="ERROR",
    VLLM_LOGGING_STREAM="ext://sys.stderr",
)

import torch
from vllm.config import CacheConfig, DeviceConfig, ModelConfig, SchedulerConfig, VllmConfig
from vllm.sampling_params import SamplingParams
from vllm.utils.hashing import get_hash_fn_by_name
from vllm.v1.core.kv_cache_utils import get_request_block_hasher, init_none_hash
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import AttentionSpec, KVCacheConfig, KVCacheGroup
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.request import Request, RequestStatus
from vllm.v1.structured_output import StructuredOutputManager

# The scheduler reads a model's shape from its config.json, and never needs its weights.
MODEL = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_attention_heads": 1,
    "num_hidden_layers": 1,
    "vocab_size": 2**31 - 1,
}


@dataclass(frozen=True)
class Settings:
    """Named as Weir's options are. Every other setting is vLLM's default."""

    cache_blocks: int
    block_size: int = 16
    max_step_tokens: int = 2048
    max_running: int = 256
    max_sequence_tokens: int = 32768


class Engine:
    def __init__(self, settings: Settings) -> None:
        config = make_config(settings)
        self.scheduler = Scheduler(
            vllm_config=config,
            kv_cache_config=make_cache(settings),
            structured_output_manager=StructuredOutputManager(config),
            block_size=settings.block_size,
        )
        hash_function = get_hash_fn_by_name(config.cache_config.prefix_caching_hash_algo)
        init_none_hash(hash_function)
        self.hasher = get_request_block_hasher(settings.block_size, hash_function)

    @staticmethod
    def sampling(max_new_tokens: int) -> SamplingParams:
        """A server makes this outside its scheduler, so make it before the stopwatch starts."""
        return SamplingParams(max_tokens=max_new_tokens, ignore_eos=True)

    def submit(self, name: str, prompt: list[int], sampling: SamplingParams) -> Request:
        request = Request(name, prompt, sampling, None, block_hasher=self.hasher)
        self.scheduler.add_request(request)
        return request

    def cancel(self, name: str) -> None:
        self.scheduler.finish_requests(name, RequestStatus.FINISHED_ABORTED)

    def schedule(self) -> SchedulerOutput:
        return self.scheduler.schedule()

    def sample(self, step: SchedulerOutput, token: int) -> ModelRunnerOutput:
        """The model's part: `token` for each request whose prompt is all computed."""
        names = list(step.num_scheduled_tokens)
        requests = [self.scheduler.requests[name] for name in names]
        return ModelRunnerOutput(
            req_ids=names,
            sampled_token_ids=[
                [token] if it.num_computed_tokens >= it.num_tokens else [] for it in requests
            ],
        )

    def finish(self, step: SchedulerOutput, sampled: ModelRunnerOutput) -> None:
        self.scheduler.update_from_output(step, sampled)


def make_config(settings: Settings) -> VllmConfig:
    length = settings.max_sequence_tokens
    with tempfile.TemporaryDirectory() as folder:
        shape = {**MODEL, "max_position_embeddings": length}
        (Path(folder) / "config.json").write_text(json.dumps(shape))
        model = ModelConfig(model=folder, skip_tokenizer_init=True, max_model_len=length)
        cache = CacheConfig(block_size=settings.block_size, enable_prefix_caching=True)
        cache.num_gpu_blocks = settings.cache_blocks + 1
        scheduler = SchedulerConfig(
            max_num_batched_tokens=settings.max_step_tokens,
            max_num_seqs=settings.max_running,
            max_model_len=length,
            is_encoder_decoder=False,
            async_scheduling=False,
        )
        return VllmConfig(
            model_config=model,
            cache_config=cache,
            scheduler_config=scheduler,
            device_config=DeviceConfig("cpu"),
        )


def make_cache(settings: Settings) -> KVCacheConfig:
    layer = AttentionSpec(
        block_size=settings.block_size, num_kv_heads=1, head_size=1, dtype=torch.float32
    )
    group = KVCacheGroup({"layer": layer}, FullAttentionManager.config(), settings.block_size)
    # vLLM keeps one block for itself, so one more gives it the same room as Weir.
    return KVCacheConfig(
        num_blocks=settings.cache_blocks + 1,
        kv_cache_tensors=[],
        kv_cache_groups=[group],
    )
