"""hello.c in Python, through cffi and with no compiler.

Usage: hello.py HEADER LIBRARY, as in hello.py /usr/include/weir.h libweir.so.1
"""

import sys
import threading
from pathlib import Path
from typing import Any

from cffi import FFI

if len(sys.argv) != 3:
    sys.exit(__doc__)
ffi = FFI()
ffi.cdef(Path(sys.argv[1]).read_text().split("/* WEIR_DECLARATIONS */")[1])
weir = ffi.dlopen(sys.argv[2])


def must(status: int) -> None:
    if status != weir.WEIR_OK:
        raise RuntimeError(ffi.string(weir.weir_last_error()).decode())


def init(struct: str, **fields: Any) -> Any:
    """WEIR_INIT."""
    return ffi.new(f"{struct} *", {"struct_size": ffi.sizeof(struct), **fields})


def create(kind: str, *arguments: Any) -> Any:
    handle = ffi.new(f"{kind} **")
    must(getattr(weir, f"{kind}_create")(*arguments, handle))
    return handle[0]


def work(instance: Any) -> None:
    batch = ffi.new("weir_batch **")
    # cffi lets go of the interpreter's lock during a call, so this blocks no other thread.
    while weir.weir_instance_dequeue(instance, weir.WEIR_FOREVER, batch) == weir.WEIR_OK:
        data = weir.weir_batch_data(batch[0])[0 : weir.weir_batch_count(batch[0])]
        print("batch:", *map(ffi.from_handle, data))
        weir.weir_batch_release(batch[0])


scheduler = create("weir_scheduler", ffi.NULL)
options = init("weir_model_options", max_batch_size=4, max_delay_ns=2_000_000)
model = create("weir_model", scheduler, options)
instance = create("weir_instance", model, ffi.NULL)
worker = threading.Thread(target=work, args=[instance])
worker.start()

requests = [ffi.new_handle(number) for number in range(10)]  # they must last until they have run
for request in requests:
    payload = init("weir_payload", data=request)
    must(weir.weir_model_enqueue(model, payload, weir.WEIR_NO_WAIT, ffi.NULL))

must(weir.weir_model_close(model, weir.WEIR_DRAIN, weir.WEIR_FOREVER))  # then the loop ends
worker.join()
weir.weir_instance_destroy(instance)
weir.weir_model_destroy(model)
weir.weir_scheduler_destroy(scheduler)
