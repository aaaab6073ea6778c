"""A second torch device that computes on the CPU under CUDA's rules.

Its tensors are ordinary ``torch.Tensor`` objects of the PrivateUse1 backend,
so torch itself rejects ``.numpy()`` on them. Each storage is backed by a CPU
storage, and each kernel runs the CPU kernel on aliases of its arguments.
Autocast has no effect on this device, and nothing runs asynchronously.

A backend cannot be unregistered, so use this module in a subprocess only.
"""

import copy
import functools

import torch
from torch.utils import backend_registration

DEVICE_TYPE = 'simulated'

_aten = torch.ops.aten
_CPU_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
# Composite operators whose decompositions need further backend kernels.
_COMPOSITE_OPERATORS = {
    'aten::_to_copy',
    'aten::convolution',
    'aten::convolution_backward',
    'aten::copy_',
}
_COPY_OPERATORS = _aten.copy_, _aten._to_copy
# As on CUDA, the second argument of these may hold CPU index tensors.
_INDEXING_OPERATORS = _aten.index, _aten.index_put_, _aten._index_put_impl_
# A library's kernels are unregistered when it is garbage-collected.
_libraries = []
_kernel_count = 0


def get_kernel_count():
    """Return the number of kernels that the device has run."""
    return _kernel_count


def _get_layout(tensor):
    return tensor.storage_offset(), tensor.shape, tensor.stride()


def _set_storage(tensor, storage, layout):
    """Point ``tensor`` at ``storage``; the CPU kernel only sets metadata."""
    operator = _aten.set_.source_Storage_storage_offset
    return operator.redispatch(_CPU_KEYS, tensor, storage, *layout)


def _create_device_storage(cpu_storage):
    storage = torch._C._construct_storage_from_data_pointer(
        cpu_storage.data_ptr(),
        torch.device(DEVICE_TYPE, 0),
        cpu_storage.nbytes(),
    )
    storage.cpu_storage = cpu_storage
    return storage


def _map_values(function, value):
    """Apply ``function`` to a value, or to the items of a list or tuple."""
    if type(value) in (list, tuple):
        return type(value)([_map_values(function, item) for item in value])
    return function(value)


def _check_device(operator, parameter, argument):
    """Raise ``RuntimeError`` for a CPU argument that CUDA would reject."""
    if operator.overloadpacket in _COPY_OPERATORS or (
        operator.overloadpacket in _INDEXING_OPERATORS
        and parameter.name == 'indices'
    ):
        return
    if isinstance(argument, torch.Generator) or (
        argument.dim() > 0 or parameter.is_write
    ):
        raise RuntimeError(
            'Expected all tensors to be on the same device, but '
            f'{parameter.name!r} of {operator} is on cpu, not {DEVICE_TYPE}.'
        )


@functools.cache
def _get_parameters(operator):
    """Return the schema's arguments, by position and by name."""
    parameters = operator._schema.arguments
    return dict(enumerate(parameters)) | {p.name: p for p in parameters}


@functools.cache
def _get_tensor_positions(operator):
    """Return the positions at which a number must be wrapped in a tensor.

    The dispatcher unwraps scalar tensors, but few operators accept numbers.
    """
    if torch._C._should_allow_numbers_as_tensors(operator._opname):
        return ()
    return [
        position
        for position, parameter in enumerate(operator._schema.arguments)
        if isinstance(parameter.type, torch.TensorType)
    ]


def _run_on_cpu(operator, *args, **kwargs):
    """Run ``operator`` on CPU aliases, and move its results to the device."""
    global _kernel_count
    _kernel_count += 1
    aliases, storages = [], {}

    def convert_value(key, value):
        if isinstance(value, torch.Tensor) and not value.is_cpu:
            storage = convert_value(key, value.untyped_storage())
            alias = torch.empty(0, dtype=value.dtype)
            aliases.append((value, alias.set_(storage, *_get_layout(value))))
            return alias
        if isinstance(value, torch.Tensor | torch.Generator):
            _check_device(operator, _get_parameters(operator)[key], value)
        elif isinstance(value, torch.UntypedStorage):
            storages[value.cpu_storage._cdata] = value
            return value.cpu_storage
        elif isinstance(value, torch.device):
            return torch.device('cpu')
        elif key in _get_tensor_positions(operator):
            return torch.tensor(value)
        return value

    def convert_argument(key, argument):
        return _map_values(functools.partial(convert_value, key), argument)

    def share_storage(tensor, alias):
        cpu_storage = alias.untyped_storage()
        storage = storages.get(cpu_storage._cdata)
        if storage is None or storage.nbytes() != cpu_storage.nbytes():
            storage = _create_device_storage(cpu_storage)
        return _set_storage(tensor, storage, _get_layout(alias))

    def convert_result(value):
        if not isinstance(value, torch.Tensor):
            return value
        for tensor, alias in aliases:
            if value is alias:
                return tensor
        empty = torch._C._acc.create_empty_tensor((0,), value.dtype)
        return share_storage(empty, value)

    result = operator(
        *[convert_argument(*item) for item in enumerate(args)],
        **{key: convert_argument(key, value) for key, value in kwargs.items()},
    )
    if operator._schema.is_mutable:  # it may have resized an argument
        for tensor, alias in aliases:
            share_storage(tensor, alias)
    if operator is _aten.copy_.default:
        return args[0]
    if kwargs.get('device') == torch.device('cpu'):
        return result
    return _map_values(convert_result, result)


def _register_kernels():
    """Register a kernel for each operator that has a CPU kernel."""
    aten_library = torch.library.Library('aten', 'IMPL')
    names = torch._C._dispatch_get_registrations_for_dispatch_key('CPU')
    for name in _COMPOSITE_OPERATORS.union(names):
        namespace, _, overload = name.partition('::')
        packet, _, overload_name = overload.partition('.')
        if namespace == 'aten':
            operator = getattr(
                getattr(_aten, packet), overload_name or 'default'
            )
            kernel = functools.partial(_run_on_cpu, operator)
            aten_library.impl(overload, kernel, 'PrivateUse1')
    # The fallback serves other namespaces, such as torchvision's.
    fallbacks = torch.library.Library('_', 'IMPL')
    fallbacks.fallback(_run_on_cpu, 'PrivateUse1')
    fallbacks.fallback(torch.library.fallthrough_kernel, 'AutocastPrivateUse1')
    _libraries.extend([aten_library, fallbacks])


def _clone_storage(storage):
    """Replace ``UntypedStorage.clone``, which needs a C++ allocator."""
    if storage.device.type == DEVICE_TYPE:
        return _create_device_storage(copy.copy(storage.cpu_storage))
    return torch.storage._StorageBase.clone(storage)


def _restore_storage(cpu_storage, location):
    """Move a storage read by ``torch.load``, if it maps to the device."""
    if location.startswith(DEVICE_TYPE):
        return _create_device_storage(cpu_storage)
    return None


def _accept_instance_data_indices():
    """Extend ``InstanceData``'s index types, which list each device's."""
    from mmengine.structures import instance_data

    class TensorType(type):
        def __instancecheck__(cls, value):
            return isinstance(value, torch.Tensor) and value.dtype == cls.dtype

    bool_type = TensorType('BoolTensor', (), dict(dtype=torch.bool))
    long_type = TensorType('LongTensor', (), dict(dtype=torch.long))
    instance_data.BoolTypeTensor |= bool_type
    instance_data.IndexType |= bool_type | long_type


def install_simulated_device():
    """Register the device, and make ``mmengine.get_device()`` return it."""
    from mmengine.device import utils as device_utils

    backend = backend_registration._DummyBackendModule()
    backend.get_amp_supported_dtype = lambda: [torch.bfloat16, torch.float16]
    backend.get_rng_state = lambda *_: torch.get_rng_state()
    backend.set_rng_state = lambda state, *_: torch.set_rng_state(state)
    backend_registration._setup_privateuseone_for_python_backend(
        DEVICE_TYPE, backend
    )
    _register_kernels()
    _accept_instance_data_indices()
    torch.UntypedStorage.clone = _clone_storage
    torch.serialization.register_package(1, lambda _: None, _restore_storage)
    # The device's autograd thread would outlive the interpreter.
    torch.autograd.set_multithreading_enabled(False)
    device_utils.DEVICE = DEVICE_TYPE
