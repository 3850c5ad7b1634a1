"""Runs the CUDA build of vLLM 0.36 on a CPU, for tests.

The scheduler, the prefix cache, the models and the sampler are vLLM's own. That build lacks the compiled
CPU kernels for paged attention, so this worker replaces them with plain PyTorch.
"""

ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "OMP_NUM_THREADS": "1",
    "TRITON_INTERPRET": "1",
    "VLLM_CPU_CI_ENV": "1",
    "VLLM_TARGET_DEVICE": "cpu",
}
ENGINE_ARGS = {
    "worker_cls": "support.cpu_vllm_worker.CPUWorker",
    "block_size": 32,
    "compilation_config": {"custom_ops": ["none"]},
    "enforce_eager": True,
    "gpu_memory_utilization": 0.05,
    "kernel_config": {"enable_jit_warmup": False},
    "kv_cache_memory_bytes": 64 << 20,
    "max_num_batched_tokens": 2048,
    "max_num_seqs": 16,
}
