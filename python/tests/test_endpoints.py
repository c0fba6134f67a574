"""Endpoints: transfers, the lifetime of their memory, and state dicts."""

import asyncio
import copy
import errno
import gc
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import run

import isomem

ROOT = Path(__file__).parents[2]

OWNER = """
import isomem, sys
endpoint = isomem.Endpoint("lo")
region = endpoint.register(bytearray(32 << 20), writable=True)
print(endpoint.address.hex(), region.descriptor.hex(), flush=True)
sys.stdin.read()
"""


@pytest.fixture(params=["shared memory", "tcp"])
def pair(request):
    shares = request.param == "shared memory"
    with isomem.Endpoint("lo") as owner, isomem.Endpoint("lo", shared_memory=shares) as initiator:
        peer = initiator.connect(owner.address)
        assert (peer.path, peer.id, peer.connected) == (request.param, owner.id, True)
        yield owner, peer


@pytest.fixture
def other():
    """Another process, its address, and the descriptor of its region."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", OWNER], **pipes) as process:
        yield process, *map(bytes.fromhex, process.stdout.readline().split())
        process.kill()


def stop(process):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)


def fails(code, words):
    return pytest.raises(isomem.Error, match=words, check=lambda error: error.errno == code)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, torch.tensor, np.ndarray.tolist])
def test_a_list_of_ranges_moves_in_one_request(pair, form):
    owner, peer = pair
    source, dest = np.arange(120_000), np.zeros(120_000, np.int64)
    order = np.random.default_rng(1).permutation(len(source))
    ranges = np.stack([source * 8, order * 8, np.full_like(order, 8)], axis=1)
    peer.read(dest, owner.register(source).descriptor, form(ranges), notification=b"read")
    assert (dest == order).all()
    assert owner.receive(0).data == b"read"


def test_strides_offsets_and_atomics(pair):
    owner, peer = pair
    table = torch.zeros(5, 4, dtype=torch.int32)
    descriptor = owner.register(table, writable=True).descriptor
    column = torch.arange(5, dtype=torch.int32)
    peer.write(column, descriptor, [(0, 0, 4)], offset=8, repeats=5, strides=(4, 16))
    peer.write(column + 1, descriptor, repeats=0)
    peer.write(column + 1, descriptor, np.zeros((0, 3), np.int64))
    assert table[:, 2].tolist() == [0, 1, 2, 3, 4] and table.sum() == 10
    assert peer.atomic("add", descriptor, 24, -3, nbytes=4) == 1
    assert peer.atomic("compare_swap", descriptor, 24, 9, expected=-2, nbytes=4) == -2
    assert table[1, 2] == 9


def test_byte_strings_come_in_any_buffer_and_other_types_are_named(pair):
    owner, peer = pair
    region, local = owner.register(b"12345678"), bytearray(8)
    with isomem.Endpoint("lo") as third, third.connect(bytearray(owner.address)) as second:
        second.read(local, memoryview(bytearray(region.descriptor)), notification=bytearray(b"a"))
        assert (local, owner.receive(60).data) == (b"12345678", b"a")
        for words, call in (
            (r"address must be bytes, not str.*fromhex", lambda: third.connect("00ff")),
            (r"not Endpoint; give its \.address", lambda: third.connect(owner)),
            (r"not Region; give its \.descriptor", lambda: peer.read(local, region)),
            (r"not Region; give its \.descriptor", lambda: peer.atomic("fetch", region, 0)),
            ("descriptor must be bytes", lambda: peer.read(region.descriptor, np.zeros(8))),
            ("notification must be bytes.*encode", lambda: peer.notify("done")),
        ):
            with pytest.raises(TypeError, match=words):
                call()
    with pytest.raises(ValueError, match="ranges is a list"):
        peer.read(local, region.descriptor, (0, 0, 8))


def test_mistakes_are_named(pair):
    owner, peer = pair
    region = owner.register(b"12345678")
    local = np.zeros(8, np.uint8)
    with fails(errno.EACCES, "only for reading"):
        peer.write(local, region.descriptor)
    with fails(errno.ERANGE, "offset -1"):
        peer.read(local, region.descriptor, offset=-1)
    with fails(errno.EINVAL, "cut short"):
        peer.read(local, region.descriptor[:-1])
    with pytest.raises(TypeError, match="64-bit"):
        peer.read(local, region.descriptor, np.zeros((2, 3), np.int32))
    with pytest.raises(ValueError, match="not contiguous"):
        peer.read(local[::2], region.descriptor)
    for read_only in (b"12345678", region):
        with pytest.raises(ValueError, match="read-only"):
            peer.read(read_only, region.descriptor)
    with pytest.raises(TimeoutError):
        owner.receive(0.01)
    region.revoke()
    with fails(errno.ESTALE, "revoked"):
        peer.read(local, region.descriptor)
    peer.drop()
    with fails(errno.EBADF, "dropped"):
        peer.notify(b"")


def test_memory_is_kept_exactly_as_long_as_it_is_in_use(pair):
    owner, peer = pair
    dest, source = np.zeros(20 << 20, np.uint8), np.ones(20 << 20, np.uint8)
    references = weakref.ref(dest), weakref.ref(source)
    region = owner.register(dest, writable=True)
    peer.write(source, region.descriptor, notification=b"", wait=False)
    del dest, source
    gc.collect()
    owner.receive(60)
    assert references[0]().all()
    region.revoke()
    peer.drop()
    assert [reference() for reference in references] == [None, None]


def test_a_stopped_peer_can_be_given_up_and_a_dead_one_fails(other):
    process, address, descriptor = other
    data = bytearray(32 << 20)
    with isomem.Endpoint() as endpoint:
        peer = endpoint.connect(address)
        stop(process)
        with pytest.raises(TimeoutError, match="cancelled"):
            peer.write(data, descriptor, timeout=0.01)
        before = signal.signal(signal.SIGALRM, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            peer.write(bytes(8), descriptor)
        signal.signal(signal.SIGALRM, before)
        data.append(0)  # Nothing holds it any more.
        first, second = (peer.notify(b"", wait=False) for _ in range(2))
        with pytest.raises(TimeoutError):
            first.wait(0.01)
        assert not first.test() and first.cancel()
        process.kill()
        with fails(errno.ECONNRESET, "died"):
            second.wait()
        assert not peer.connected


@pytest.mark.parametrize(
    "move",
    [
        torch.Tensor.share_memory_,
        ForkingPickler.dumps,
        lambda tensor: tensor.untyped_storage().resize_(0),
        lambda tensor: tensor.detach().resize_(1 << 20),
    ],
)
def test_torch_cannot_move_a_registered_tensor(pair, move):
    owner, peer = pair
    tensor = torch.zeros(8, dtype=torch.bfloat16)
    first, second = (owner.register(half, writable=True) for half in tensor.chunk(2))
    first.revoke()
    with pytest.raises(RuntimeError, match=r"registered with an isomem endpoint|not resizable"):
        move(tensor)
    peer.write(torch.ones(4, dtype=torch.bfloat16), second.descriptor)
    assert copy.deepcopy(tensor).tolist() == [0] * 4 + [1] * 4


def test_a_tensor_can_be_shared_before_and_after_it_is_registered():
    tensor = torch.ones(8)
    with isomem.Endpoint() as endpoint:
        endpoint.register(tensor).revoke()
        assert tensor.share_memory_().is_shared()
        address = tensor.data_ptr()
        with endpoint.register(tensor):
            assert tensor.share_memory_().data_ptr() == address


@pytest.mark.parametrize("first", ["file_descriptor", "file_system"])
def test_a_registered_tensor_cannot_be_shared_in_another_way(monkeypatch, first):
    (second,) = {"file_descriptor", "file_system"} - {first}
    monkeypatch.setattr(torch.multiprocessing, "_sharing_strategy", first)
    tensor = torch.ones(8).share_memory_()
    address = tensor.data_ptr()
    with isomem.Endpoint("lo") as endpoint, endpoint.register(tensor):
        assert tensor.share_memory_().data_ptr() == address
        monkeypatch.setattr(torch.multiprocessing, "_sharing_strategy", second)
        with pytest.raises(RuntimeError, match="registered with an isomem endpoint"):
            tensor.share_memory_()


def test_a_forked_worker_can_send_a_registered_tensor():
    tensor = torch.arange(4).view(2, 2)
    loader = torch.utils.data.DataLoader(
        tensor, batch_size=None, num_workers=1, multiprocessing_context="fork", timeout=60
    )
    with isomem.Endpoint("lo") as endpoint, endpoint.register(tensor):
        assert [row.tolist() for row in loader] == [[0, 1], [2, 3]]
        with pytest.raises(RuntimeError, match="registered with an isomem endpoint"):
            tensor.share_memory_()


def test_threads_do_not_unpin_each_others_tensor():
    tensor = torch.ones(8)

    def register_often():
        for _ in range(500):
            with endpoint.register(tensor), pytest.raises(RuntimeError, match="registered"):
                tensor.share_memory_()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with isomem.Endpoint("lo") as endpoint, ThreadPoolExecutor(3) as pool:
            for future in [pool.submit(register_often) for _ in range(3)]:
                future.result()
    finally:
        sys.setswitchinterval(interval)
    assert tensor.share_memory_().is_shared()


def test_a_registered_empty_tensor_can_grow():
    tensor = torch.empty(0)
    with isomem.Endpoint("lo") as endpoint, endpoint.register(tensor):
        assert torch.ones(2, out=tensor).tolist() == [1, 1]


@pytest.mark.parametrize("by_torch", [False, True])
def test_revoking_cancels_a_read_into_the_region(other, by_torch):
    process, address, descriptor = other
    dest = torch.ones(1000)
    if by_torch:
        pytest.importorskip("torch.distributed._transport", reason="it came with torch 2.16")
        from isomem._torch.transport import IsomemTransport, RemoteBuffer

        with IsomemTransport(shared_memory=False) as transport:
            transport.connect(address)
            memory = transport.register_memory(dest)
            remote = RemoteBuffer.deserialize(descriptor + bytes(8) + (4000).to_bytes(8, "little"))
            stop(process)
            with pytest.raises(TimeoutError):
                transport.read(memory.to_mutable_view(), remote, timeout=0.01)
            transport.unregister_memory(memory)
            process.send_signal(signal.SIGCONT)
            transport.send_notification(remote.peer_id, b"next").wait()
    else:
        with isomem.Endpoint(shared_memory=False) as endpoint:
            peer, region = endpoint.connect(address), endpoint.register(dest)
            stop(process)
            transfer = peer.read(region, descriptor, wait=False)
            region.revoke()
            process.send_signal(signal.SIGCONT)
            peer.notify(b"")
            with fails(errno.ECANCELED, "cancelled"):
                transfer.wait()
    assert dest.all()


def test_a_transfer_keeps_its_peer_and_a_peer_its_endpoint(other):
    process, address, descriptor = other
    endpoint, dest = isomem.Endpoint(shared_memory=False), bytearray(b"old")
    reference, peer = weakref.ref(endpoint), endpoint.connect(address)
    stop(process)
    transfer = peer.read(dest, descriptor, wait=False)
    del endpoint, peer
    gc.collect()
    process.send_signal(signal.SIGCONT)
    transfer.wait()
    assert dest == bytes(3) and reference()
    del transfer
    gc.collect()
    assert not reference()


def test_dropping_waits_for_no_thread_that_a_fork_or_signal_has_cut_off(pair):
    _, peer = pair
    with peer._reaping:
        (thread := threading.Thread(target=peer.drop, daemon=True)).start()
        thread.join(60)
        assert not thread.is_alive() and not peer.connected


def test_closing_ends_another_threads_wait():
    endpoint, errors = isomem.Endpoint(), []

    def receive():
        with fails(errno.EBADF, "closed") as caught:
            endpoint.receive()
        errors.append(caught)

    (thread := threading.Thread(target=receive)).start()
    thread.join(0.02)
    endpoint.close()
    thread.join()
    assert errors


def model_of(seed, width=3):
    torch.manual_seed(seed)
    layers = (
        torch.nn.Conv2d(2, width, 2),
        torch.nn.BatchNorm2d(3),
        *(torch.nn.Linear(4, 4) for _ in range(2)),
    )
    layers[3].weight = layers[2].weight
    layers[1].num_batches_tracked += seed
    return torch.nn.Sequential(*layers)


def test_a_state_dict_is_written_in_place(pair):
    owner, peer = pair
    trained = model_of(1)
    served = model_of(2).to(torch.bfloat16, memory_format=torch.channels_last)
    places = [parameter.data_ptr() for parameter in served.parameters()]
    with owner.register_state_dict(served.state_dict()) as weights:
        with pytest.raises(ValueError, match=r"'0.weight' has the shape \(5, 2, 2, 2\) here"):
            peer.write_state_dict(model_of(1, 5).state_dict(), weights.descriptor)
        with pytest.raises(ValueError, match="not one of register_state_dict"):
            peer.write_state_dict(trained.state_dict(), weights.descriptor[:-9])
        for notification, error in ((bytes(4097), ValueError), ("text", TypeError)):
            with pytest.raises(error, match="notification"):
                peer.write_state_dict(
                    trained.state_dict(), weights.descriptor, notification=notification
                )
        assert served[1].num_batches_tracked == 2
        peer.write_state_dict(trained.state_dict(), weights.descriptor, notification=b"step 1")
        assert owner.receive(0).data == b"step 1"
    for name, tensor in served.state_dict().items():
        assert torch.equal(tensor, trained.state_dict()[name].to(tensor.dtype)), name
    assert places == [parameter.data_ptr() for parameter in served.parameters()]
    with fails(errno.ESTALE, "revoked"):
        peer.write_state_dict(trained.state_dict(), weights.descriptor)


def test_views_in_a_state_dict_travel_as_their_values(pair):
    owner, peer = pair
    numbers = torch.randn(4, 4, dtype=torch.complex64)
    views = (numbers.conj(), numbers.conj().imag, numbers[0].expand(4, 4), numbers.T, numbers[:0])
    trained = {str(i): view for i, view in enumerate(views)}
    served = {name: torch.zeros(view.shape, dtype=view.dtype) for name, view in trained.items()}
    peer.write_state_dict(trained, owner.register_state_dict(served).descriptor)
    assert all(served[name].equal(view) for name, view in trained.items())


@pytest.mark.parametrize("shared_memory", [True, False])
def test_torchs_transport(shared_memory):
    api = pytest.importorskip("torch.distributed._transport", reason="it came with torch 2.16")
    if "isomem" not in api.available_transports():
        pytest.skip("pip did not install this isomem, so it has no entry point")
    options = {"interface": "lo", "shared_memory": shared_memory}
    with (
        api.new_transport("isomem", **options) as one,
        api.new_transport("isomem", **options) as two,
    ):
        ours, theirs = torch.arange(4_000_000), torch.zeros(4_000_000, dtype=torch.int64)
        local, memory = one.register_memory(ours), two.register_memory(theirs)
        remote = memory.to_remote_buffer()
        remote = type(remote).deserialize(remote.serialize())
        assert isinstance(remote, api.RemoteBuffer) and isinstance(local, api.Memory)
        with pytest.raises(ValueError, match="not connected"):
            one.write(local.to_view(), remote)
        assert one.connect(two.bind()) == one.connect(two.bind()) == 0 and one.connected()

        asyncio.run(one.write_async(local.to_view(), remote, notification=b"written"))
        assert two.wait_notifications() == [(one.peer_id, b"written")] and ours.equal(theirs)
        work = one.read(local.to_mutable_view()[:16], remote[80:], async_op=True)
        assert work.wait() and work.get_future().wait() == [] and ours[:3].tolist() == [10, 11, 2]
        one.send_notification(remote.peer_id, b"alone").wait()
        assert two.wait_notifications()[0].payload == b"alone"
        assert two.wait_notifications(timeout=0) == []

        with pytest.raises(TypeError, match="to_mutable_view"):
            one.read(local.to_view(), remote)
        with pytest.raises(ValueError, match="and the remote 8"):
            one.write(local.to_view(), remote[:8])
        with pytest.raises(ValueError, match="descriptor"):
            type(remote).deserialize(remote.serialize()[:-1])
        two.unregister_memory(memory)
        with pytest.raises(RuntimeError, match="revoked"):
            asyncio.run(one.write_async(local.to_view(), remote))
    with pytest.raises(RuntimeError, match="closed"):
        one.bind()


def test_a_kv_cache_of_the_frameworks_gives_the_same_text(tmp_path):
    transformers = pytest.importorskip("transformers", reason="`make test-frameworks` has it")
    torch.manual_seed(1)
    sizes = {"n_embd": 32, "n_layer": 2, "n_head": 2, "vocab_size": 384, "initializer_range": 1.0}
    transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes)).save_pretrained(tmp_path)
    transformers.ByT5Tokenizer().save_pretrained(tmp_path)
    example = ROOT / "examples/python/kv_cache.py"
    assert "[SUCCESS]" in run([sys.executable, example, "--model", tmp_path], HF_HUB_OFFLINE="1")
