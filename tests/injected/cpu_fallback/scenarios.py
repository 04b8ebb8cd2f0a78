"""Runs seeded PyTorch programs, and writes what each computed to a JSON file.

Usage: scenarios.py gpu|cpu RESULTS [NAME...]

With `gpu` they are written as for a GPU, in 16 bits, and need the fallback. With `cpu` the same
lines name the CPU and float32, and run on plain PyTorch. The results must be equal, bit for bit.
"""

import copy
import gc
import hashlib
import io
import json
import multiprocessing
import os
import pickle
import sys
import tempfile
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Most of the time goes on imports, which leave the collector nothing to free.
gc.set_threshold(100_000)

# The hardest case for a per-thread mode: a thread other than the main one imports PyTorch.
EARLY_POOL = ThreadPoolExecutor(1)
torch = EARLY_POOL.submit(__import__, "torch").result()
nn, functional, distributed = torch.nn, torch.nn.functional, torch.distributed

GPU = sys.argv[1] == "gpu"
DEVICE = "cuda:0" if GPU else "cpu"
INDEX = 0 if GPU else "cpu"
HALF = torch.float16 if GPU else torch.float32
BFLOAT = torch.bfloat16 if GPU else torch.float32
SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def cuda(thing):
    return thing.cuda() if GPU else thing


def half(thing):
    return thing.half() if GPU else thing


def describe(value):
    """Turns tensors, wherever they are in the value, into text that differs if any bit does."""
    if isinstance(value, nn.Module):
        return describe({**dict(value.named_buffers()), **value.state_dict()})
    if isinstance(value, dict):
        return {name: describe(each) for name, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [describe(each) for each in value]
    if not isinstance(value, torch.Tensor):
        return value
    kind = f"{value.device.type} {value.dtype} {list(value.shape)}"
    if value.device.type == "meta":
        return kind
    numbers = value.detach().double().numpy()
    assert (numbers == numbers).all(), "NaN would equal NaN"
    return f"{kind} sum {numbers.sum():.6g} {hashlib.sha256(numbers.tobytes()).hexdigest()[:12]}"


def network():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 1))


class Noise(torch.utils.data.Dataset):
    def __len__(self):
        return 16

    def __getitem__(self, index):
        return torch.randn(4, device=DEVICE, dtype=HALF), cuda(torch.rand(1))


@scenario
def plain_loop():
    if GPU:
        torch.cuda.set_device(0)
    model = half(network().to(INDEX))
    optimizer, scaler = (
        torch.optim.AdamW(model.parameters()),
        torch.cuda.amp.GradScaler(enabled=GPU),
    )
    loader = torch.utils.data.DataLoader(Noise(), 4, shuffle=True, num_workers=1, pin_memory=GPU)
    for x, y in loader:
        optimizer.zero_grad()
        with torch.cuda.amp.autocast(enabled=GPU):
            loss = functional.mse_loss(model(x.to(DEVICE, HALF, non_blocking=True)), y.to(INDEX))
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    return model, torch.get_rng_state()


@scenario
def every_way_to_name_a_device_or_a_precision():
    x, legacy = torch.rand(3), torch.cuda if GPU else torch
    with torch.autocast("cpu", dtype=torch.bfloat16, enabled=GPU):
        product = x[None] @ x[:, None]
    torch.set_default_dtype(BFLOAT)
    default = torch.rand(2)
    torch.set_default_dtype(torch.float32)
    pinned = x.pin_memory() if GPU else x.clone()
    pinned += 1
    return [
        *(x, product, default, pinned, x.bfloat16() if GPU else x),
        *(x.to(torch.device(INDEX)), x.to(device=INDEX, dtype=BFLOAT), x.to(HALF)),
        *(x.type(HALF), x.type(legacy.FloatTensor), x.type(f"{legacy.__name__}.DoubleTensor")),
        *(x.new_ones(2, device=DEVICE), legacy.LongTensor([1]), torch.zeros(2, pin_memory=GPU)),
        torch.kaiser_window(4, device=DEVICE),
        torch.randn(2, generator=torch.Generator().manual_seed(1), device=DEVICE),
        nn.Linear(2, 2, device=DEVICE, dtype=BFLOAT),
        cuda(nn.Linear(2, 2)),
    ]


@scenario
def meta_and_default_devices():
    found = [torch.zeros(2, device="meta")]
    if hasattr(torch, "set_default_device"):
        with torch.device("meta"):
            layer = nn.Linear(2, 2)
            found += [torch.arange(4), layer.weight, torch.ones(1, device=DEVICE)]
        with torch.device(DEVICE):
            found.append(torch.rand(2))
        for device in ("meta", DEVICE):
            torch.set_default_device(device)
            found.append(torch.rand(2))
        found.append(activation_checkpointing())
        torch.set_default_device(None)
    return found, torch.ones(1, device=DEVICE)


@scenario
def activation_checkpointing():
    from torch.utils.checkpoint import checkpoint

    x = torch.rand(3, requires_grad=True)
    x.register_hook(lambda gradient: half(cuda(gradient)) / 3)
    layer = lambda x: half(x).sin() * torch.rand(3, device=DEVICE)  # noqa: E731
    checkpoint(layer, x, use_reentrant=True).sum().backward()
    return x.grad


@scenario
def threads():
    def make():
        found.append(torch.rand(2, device=DEVICE, dtype=HALF))

    found = []
    thread = threading.Thread(target=make)
    thread.start()
    thread.join()
    EARLY_POOL.submit(make).result()
    return found


@scenario
def code_that_checks_for_overrides():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder = cuda(nn.TransformerEncoder(layer, 1, enable_nested_tensor=True)).eval()
    padding = torch.tensor([[False, False, True], [False, False, False]])
    with torch.no_grad():
        found = [encoder(torch.rand(2, 3, 8), src_key_padding_mask=padding)]
    if "weight" in functional.l1_loss.__code__.co_varnames:
        found.append(functional.l1_loss(torch.rand(3), torch.rand(3), weight=torch.rand(3)))
    return found


@scenario
def code_that_recognises_operators():
    class Special(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            known = {torch.zeros_like: "zeros_like", functional.relu: "relu", torch.Tensor.to: "to"}
            return known.get(func) or super().__torch_function__(func, types, args, kwargs or {})

    class Holder:
        make = torch.ones

    special = torch.rand(2).as_subclass(Special)
    return [
        *(torch.zeros_like(special), functional.relu(special), Holder().make(2)),
        pickle.loads(pickle.dumps(torch.zeros))(2),
        pickle.loads(pickle.dumps(distributed.barrier)) is distributed.barrier,
        torch.fx.symbolic_trace(network()).code,
    ]


def shifted(x):
    return functional.gelu(functional.dropout(x, 0.5)).to(torch.float64) + torch.zeros(2)


@scenario
def torchscript():
    saved, x = io.BytesIO(), torch.rand(3, 4)
    torch.jit.save(torch.jit.script(cuda(network())), saved)
    saved.seek(0)
    traced = torch.jit.trace(lambda x: half(cuda(x)) * 2, x)
    loaded = torch.jit.load(saved, map_location=DEVICE)
    return torch.jit.script(shifted)(torch.rand(2)), loaded(x), traced(x)


@scenario
def compiled():
    if not hasattr(torch, "compile"):
        return None
    model = cuda(network())

    def step(x):
        with torch.autocast("cpu", dtype=torch.bfloat16, enabled=GPU):
            x = model(half(cuda(x)).view(-1, 4)) + torch.ones(1, device=DEVICE, dtype=HALF)
        return x if torch.overrides.has_torch_function((x,)) else functional.softsign(x)

    loss = torch.compile(step, backend="aot_eager", fullgraph=True)(torch.rand(3, 4)).sum()
    loss.backward()
    return loss, model[0].weight.grad


@scenario
def compiled_by_inductor():
    """Later releases hide modes from Inductor themselves. A product needs no C++ compiler."""

    def square(x):
        return half(cuda(x)) @ x

    compiles = GPU and torch.__version__.startswith("2.3.")
    return (torch.compile(square) if compiles else square)(torch.rand(2, 2))


@scenario
def files_with_16_bits():
    from safetensors.torch import load, load_file, save

    bits = torch.tensor([15360, 16384, -16128], dtype=torch.int16)
    tensors = {"half": bits.view(torch.float16), "bfloat": bits.clone().view(torch.bfloat16)}
    torch.save(tensors, "tensors.pt")
    Path("tensors.safetensors").write_bytes(save(tensors))
    layer = nn.Linear(3, 1, bias=False)
    layer.weight.data = tensors["bfloat"][None]
    torch.save(layer, "layer.pt")
    whole = torch.load("layer.pt", map_location=DEVICE, weights_only=False)
    return [
        torch.load("tensors.pt", map_location=DEVICE),
        torch.load("tensors.pt", map_location=lambda storage, place: cuda(storage)),
        *(load_file("tensors.safetensors"), load(save(tensors))),
        *(pickle.loads(pickle.dumps(tensors)), copy.deepcopy(tensors)),
        whole if GPU else whole.float(),
    ]


def saved_llama():
    """Saves a tiny model with rotary embeddings in bfloat16, as hubs have them."""
    from safetensors.torch import save_file
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 16, "intermediate_size": 32, "max_position_embeddings": 16}
    config = LlamaConfig(vocab_size=32, num_hidden_layers=1, num_attention_heads=2, **sizes)
    weights = {
        name: (tensor.view(torch.int32) >> 16).to(torch.int16).view(torch.bfloat16)
        for name, tensor in LlamaForCausalLM(config).named_parameters()
        for tensor in [tensor.detach()]
    }
    folder = tempfile.mkdtemp(dir=".")
    save_file(weights, f"{folder}/model.safetensors", {"format": "pt"})
    settings = {**json.loads(config.to_json_string()), "torch_dtype": "bfloat16"}
    Path(folder, "config.json").write_text(json.dumps(settings))
    return lambda **options: LlamaForCausalLM.from_pretrained(folder, **options)


def fine_tune(model, **options):
    from transformers import Trainer, TrainingArguments

    rows = [{"input_ids": row, "labels": row} for row in torch.randint(32, (16, 8))]
    quiet = {"report_to": [], "disable_tqdm": True, "save_strategy": "no"}
    arguments = TrainingArguments(
        "trainer", max_steps=3, per_device_train_batch_size=2, bf16=GPU, **quiet, **options
    )
    result = Trainer(model=model, args=arguments, train_dataset=rows).train()
    return model, result.training_loss, arguments.world_size


@scenario
def trainer_from_pretrained():
    return fine_tune(saved_llama()(torch_dtype=BFLOAT), gradient_checkpointing=True)


@scenario
def from_pretrained_with_the_files_dtype_or_a_device_map():
    load = saved_llama()
    return [
        load(torch_dtype="auto" if GPU else torch.float32),
        *(load(torch_dtype=HALF, device_map=place) for place in ("auto", {"": INDEX}, DEVICE)),
    ]


@scenario
def peft_lora():
    from peft import LoraConfig, get_peft_model

    lora = LoraConfig(r=2, lora_dropout=0.1, target_modules=["q_proj"], task_type="CAUSAL_LM")
    return fine_tune(get_peft_model(cuda(saved_llama()(torch_dtype=HALF)), lora))


@scenario
def lightning():
    import pytorch_lightning

    class Task(pytorch_lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = network()

        def training_step(self, batch, index):
            return functional.mse_loss(self.model(cuda(batch[0])), batch[1].to(DEVICE))

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    task, precision = Task(), "bf16-mixed" if GPU else "32-true"
    trainer = pytorch_lightning.Trainer(max_epochs=2, precision=precision, barebones=True)
    trainer.fit(task, torch.utils.data.DataLoader(Noise(), 4, shuffle=True))
    return task


def on_two_ranks(work):
    """Forks two ranks, which saves importing everything again, and returns their results."""
    store = Path(tempfile.mkdtemp(dir=".")).resolve()

    def rank_main(rank):
        # PyTorch makes its thread pool anew after a fork, and two threads would race to do so.
        torch.set_num_threads(torch.get_num_threads())
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2")
        os.environ.update(LOCAL_WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", GLOO_SOCKET_IFNAME="lo")
        backend = "nccl" if GPU else "gloo"
        distributed.init_process_group(backend, f"file://{store}/store", rank=rank, world_size=2)
        torch.manual_seed(0)
        (store / str(rank)).write_text(json.dumps(describe(work(rank))))
        distributed.barrier()

    context = multiprocessing.get_context("fork")
    ranks = [context.Process(target=rank_main, args=(rank,)) for rank in range(2)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    return [json.loads((store / str(rank)).read_text()) for rank in range(2)]


@scenario
def data_parallel():
    def work(rank):
        model = cuda(network())
        wrapped = nn.parallel.DistributedDataParallel(model, device_ids=[rank] if GPU else None)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for batch in torch.randn(3, 8, 4, device=DEVICE):
            optimizer.zero_grad()
            wrapped(batch[rank::2]).square().mean().backward()
            optimizer.step()
        mean, outside = torch.tensor([rank + 1.0]), torch.ones(1)
        average = distributed.ReduceOp.AVG if GPU else distributed.ReduceOp.SUM
        distributed.all_reduce(mean, average)
        distributed.all_reduce(outside, average, distributed.new_group([0]))
        return model, mean if GPU else mean / 2, outside

    return on_two_ranks(work)


@scenario
def trainer_on_two_ranks(framework_parameters="{}"):
    from transformers import TrainingArguments

    load = saved_llama()
    use_cpu = "use_cpu" if hasattr(TrainingArguments, "use_cpu") else "no_cuda"
    options = {} if GPU else {use_cpu: True, "ddp_backend": "gloo"}

    def work(rank):
        os.environ["SM_FRAMEWORK_PARAMS"] = framework_parameters if GPU else "{}"
        os.environ["SMDATAPARALLEL_LOCAL_RANK"] = str(rank)
        return fine_tune(load(torch_dtype=BFLOAT), **options)

    found = on_two_ranks(work)
    assert found[0][0] == found[1][0] and found[0][2] == 2, "the ranks trained apart"
    return found


@scenario
def trainer_with_smdistributed():
    return trainer_on_two_ranks('{"sagemaker_distributed_dataparallel_enabled": true}')


@scenario
def synchronised_batch_norm():
    """PyTorch has it only for GPUs, so the reference is one process with the whole batch."""

    def train(model, wrapped, share):
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for batch in torch.randn(3, 8, 2, 5, dtype=torch.float64):
            optimizer.zero_grad()
            wrapped(batch[share]).sin().mean().backward()
            optimizer.step()
        numbers = [*model.state_dict().values(), model.eval()(batch).detach()]
        return [round(number, 9) + 0.0 for each in numbers for number in each.flatten().tolist()]

    def work(rank):
        model = nn.Sequential(nn.Conv1d(2, 3, 2), nn.BatchNorm1d(3)).double()
        if not GPU:
            return train(model, model, slice(None))
        model = nn.SyncBatchNorm.convert_sync_batchnorm(model).cuda()
        wrapped = nn.parallel.DistributedDataParallel(model, [rank])
        return train(model, wrapped, slice(rank, None, 2))

    return on_two_ranks(work)


@scenario
def what_cannot_be_rewritten_fails():
    """Runs only with the fallback: each of these must raise, and not give other numbers."""
    attempts = [
        lambda: torch.Generator("cuda"),
        lambda: torch.ones(2).half().view(torch.int16),
        lambda: torch.ones(2).to("cudax"),
    ]
    for number, attempt in enumerate(attempts if GPU else []):
        try:
            attempt()
        except RuntimeError:
            continue
        raise AssertionError(f"attempt {number} didn't fail")


def main():
    torch.set_num_threads(1)
    results = {}
    for name in sys.argv[3:] or SCENARIOS:
        torch.manual_seed(0)
        try:
            results[name] = {"result": describe(SCENARIOS[name]())}
        except Exception:
            results[name] = {"error": traceback.format_exc()}
    Path(sys.argv[2]).write_text(json.dumps(results))


if __name__ == "__main__":
    main()
