from torch.nn.parallel import DistributedDataParallel

__all__ = ["DistributedDataParallel"]
