"""Runs nn.SyncBatchNorm on the CPU, with statistics taken over every rank's batch as on GPUs."""

from typing import Any

import torch


class _SumOverRanks(torch.autograd.Function):  # type: ignore[misc]
    """Adds a tensor up over the ranks, and its gradient likewise."""

    @staticmethod
    def forward(context: Any, tensor: Any, group: Any) -> Any:
        context.group = group
        total = tensor.clone(memory_format=torch.contiguous_format)
        torch.distributed.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return _SumOverRanks.apply(gradient, context.group), None


def install() -> None:
    """Replaces the layer's CUDA-only forward pass, and DDP's refusal of it on the CPU."""
    torch.nn.SyncBatchNorm.forward = _forward
    parallel = torch.nn.parallel.DistributedDataParallel
    parallel._passing_sync_batchnorm_handle = lambda self, module: None


def _forward(self: Any, input: Any) -> Any:
    distributed = torch.distributed
    if not (self.training and distributed.is_available() and distributed.is_initialized()):
        return torch.nn.modules.batchnorm._BatchNorm.forward(self, input)
    self._check_input_dim(input)
    group = self.process_group or distributed.group.WORLD
    others = [dimension for dimension in range(input.dim()) if dimension != 1]
    per_channel = [1, -1] + [1] * (input.dim() - 2)
    own_count = torch.tensor(input.numel() // input.size(1))
    count = int(_SumOverRanks.apply(own_count, group))
    mean = _SumOverRanks.apply(input.sum(others), group) / count
    centred = input - mean.view(per_channel)
    variance = _SumOverRanks.apply((centred * centred).sum(others), group) / count
    if self.track_running_stats:
        _track(self, mean.detach(), variance.detach() * count / (count - 1))
    output = centred * torch.rsqrt(variance + self.eps).view(per_channel)
    if self.weight is not None:
        output = output * self.weight.view(per_channel)
    return output if self.bias is None else output + self.bias.view(per_channel)


def _track(layer: Any, mean: Any, variance: Any) -> None:
    layer.num_batches_tracked += 1
    share = 1 / int(layer.num_batches_tracked) if layer.momentum is None else layer.momentum
    layer.running_mean.lerp_(mean, share)
    layer.running_var.lerp_(variance, share)
