from functools import partial

import torch
from torch import nn

from causalchapter.nn.compilation import can_compile, compile_over_rows


@torch.inference_mode()
def test_one_graph_serves_all_layers_and_row_counts(monkeypatch):
    graphs = []

    def record_graph(graph, _):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=record_graph))
    apply_layer = compile_over_rows(lambda layer, inputs, residual: layer(inputs) + residual)
    for row_count in (7, 1, 2, 300):
        layer = nn.Linear(4, 4)
        inputs = torch.randn(row_count, 4)
        residual = torch.randn(row_count, 4)
        torch.testing.assert_close(apply_layer(layer, inputs, residual), layer(inputs) + residual)
    assert len(graphs) == 1


def test_a_gpu_without_a_c_compiler_runs_uncompiled_with_a_warning(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not can_compile(torch.device("cuda"))
    assert "gcc or Python.h is missing" in caplog.text
