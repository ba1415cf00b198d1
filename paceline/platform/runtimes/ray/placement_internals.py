"""The names that Ray does not document and that placing workers needs. Nothing fails if one is gone."""

from collections.abc import Iterable
from contextlib import suppress

from ray.job_config import JobConfig
from ray.util.placement_group import PlacementGroup, placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


def gpu_maker() -> str | None:
    """Returns whose GPUs Ray offers on this machine: "Nvidia", "Apple", "Intel", "AMD" or another name."""
    with suppress(AttributeError, ImportError):
        from ray._private import accelerators

        if accelerators.NvidiaGPUAcceleratorManager.get_current_node_num_accelerators():
            return "Nvidia"
        manager = accelerators.get_accelerator_manager_for_resource("GPU")
        return getattr(manager, "__name__", "").removesuffix("GPUAcceleratorManager")
    return None


def preferably_on(node_id: str) -> NodeAffinitySchedulingStrategy | str:
    """Returns a strategy that takes this node if it has room, and otherwise any other."""
    with suppress(TypeError):
        return NodeAffinitySchedulingStrategy(node_id, soft=True, _spill_on_unavailable=True)
    return "DEFAULT"


def reserve_gpu_preferably_on(node_id: str, labels: dict[str, str]) -> PlacementGroup:
    """Reserves one GPU of a node that has these labels, and of this node if it has one free."""
    bundles = [{"GPU": 1.0}]
    with suppress(TypeError):
        return placement_group(
            bundles, "STRICT_PACK", bundle_label_selector=[labels], _soft_target_node_id=node_id
        )
    return placement_group(bundles, bundle_label_selector=[labels])


class _KeptLast(list[str]):
    def extend(self, paths: Iterable[str]) -> None:
        self[:0] = paths


def job_that_imports_first_from(folders: list[str]) -> JobConfig | None:
    """Returns a config whose workers have these folders at the front of `sys.path`, in this order.

    Ray extends the list with the working directory, and a worker then moves each entry to the front in turn.
    """
    with suppress(TypeError):
        return JobConfig(_py_driver_sys_path=_KeptLast(reversed(folders)))
    return None
