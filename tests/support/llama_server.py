"""llama.cpp's OpenAI-compatible server, on loopback, with a Llama-type model from the hub."""

import json
import subprocess
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

import gguf
from safetensors.torch import load_file
from transformers import AutoTokenizer

from causalchapter.store.hub import download_model
from support.inputs import ROOT
from support.processes import find_free_port, wait_until

SERVER_PATH = ROOT / ".tools/conda/bin/llama-server"


def convert_to_gguf(model_name, path):
    directory = download_model(model_name)
    config = json.loads((directory / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_tokenizer(writer, AutoTokenizer.from_pretrained(directory))

    tensor_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in load_file(directory / "model.safetensors").items():
        array = tensor.float().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates adjacent pairs, not the two halves.
            array = array.reshape(-1, 2, head_size // 2, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        data_type = gguf.GGMLQuantizationType.Q8_0 if array.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(
            tensor_names.get_name(name, (".weight",)), gguf.quantize(array, data_type), raw_dtype=data_type
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def add_tokenizer(writer, tokenizer):
    token_ids = range(len(tokenizer))
    special_ids = set(tokenizer.added_tokens_decoder)
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(token_ids))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if index in special_ids else gguf.TokenType.NORMAL for index in token_ids]
    )
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)


@contextmanager
def serve_model(gguf_path, name, api_key, context_length):
    """Yields the server's URL."""
    port = find_free_port()
    options = {"model": gguf_path, "alias": name, "host": "127.0.0.1", "port": port, "api-key": api_key}
    options |= {"ctx-size": context_length, "parallel": 1, "temp": 0}
    options["repeat-penalty"] = 1.3  # Otherwise a tiny model repeats itself until its context is full.
    command = [SERVER_PATH, *(text for key, value in options.items() for text in (f"--{key}", str(value)))]

    def is_healthy():
        assert process.poll() is None, "llama-server has exited"
        with suppress(OSError):
            return build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/health").status == 200

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(is_healthy)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
