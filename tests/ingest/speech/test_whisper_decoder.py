import pytest
import torch
from transformers import WhisperConfig, WhisperForConditionalGeneration

from causalchapter.ingest.speech.whisper_decoder import WhisperDecoder

REQUIRES_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="CUDA graphs need a GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=REQUIRES_GPU)])
@torch.inference_mode()
def test_steps_give_the_logits_of_transformers_after_rows_are_dropped_and_on_reuse(device):
    torch.manual_seed(0)
    shape = {"d_model": 32, "decoder_layers": 2, "decoder_attention_heads": 2, "encoder_attention_heads": 2}
    config = WhisperConfig(encoder_layers=1, max_source_positions=20, init_std=0.2, **shape)
    model = WhisperForConditionalGeneration(config).to(device).eval()
    decoder = WhisperDecoder(model, max_rows=12, max_length=8)
    for clip_count in (12, 5):
        encoder_states = torch.randn(clip_count, 20, 32, device=device)
        ids = torch.randint(1000, (clip_count, 6), device=device)
        expected = model(encoder_outputs=(encoder_states,), decoder_input_ids=ids).logits
        decoder.load_audio(encoder_states)
        rows = torch.arange(clip_count, device=device)
        for position in range(6):
            if position == 3:
                rows = rows[1::2]
                decoder.select_rows(rows)
            actual = decoder.append_tokens(ids[rows, position])
            torch.testing.assert_close(actual, expected[rows, position], atol=1e-3, rtol=0)
