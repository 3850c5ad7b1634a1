import pytest
import torch

from causalchapter.nn import attention


@pytest.mark.parametrize(("query_count", "key_count"), [(1, 40), (7, 40), (40, 40)])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("is_blockwise", [False, True])
def test_blockwise_and_fused_attention_match_the_definition(monkeypatch, query_count, key_count, causal, is_blockwise):
    monkeypatch.setattr(attention, "_is_fused_kernel_slow", lambda: is_blockwise)
    monkeypatch.setattr(attention, "BLOCK_SCORES", 500)
    monkeypatch.setattr(attention, "BLOCK_QUERIES", 3)
    torch.manual_seed(0)
    query = torch.randn(2, query_count, 6, 8).bfloat16().transpose(1, 2)
    keys = torch.randn(2, key_count, 2, 8).bfloat16().transpose(1, 2)
    values = torch.randn(2, key_count, 2, 8).bfloat16().transpose(1, 2)
    scores = query.float() @ keys.float().repeat_interleave(3, 1).mT * 0.3
    if causal:
        future_mask = torch.ones(query_count, key_count, dtype=torch.bool).triu(key_count - query_count + 1)
        scores.masked_fill_(future_mask, -torch.inf)
    expected = scores.softmax(-1) @ values.float().repeat_interleave(3, 1)
    actual = attention.compute_attention(query, keys, values, causal, 0.3)
    torch.testing.assert_close(actual.float(), expected, atol=0.03, rtol=0)
