"""Running statistics that bring inputs of any size and offset to about ±1."""

import torch
from torch import Tensor, nn

CLIP = 10.0
UNBOUNDED = 1e30
# Readings this large count as saturated. The first has a square that fits in float32, and the second lies
# above a clock in nanoseconds.
LARGEST = {"float32": 1e15, "float64": 9e18}
RESOLUTION = {"float32": 2e-7, "float64": 1e-15}  # Differences below this share of a value are rounding.
NARROW = 1e-3  # An input whose whole range is below this share of its size is held within that range.
LEAST_VARIANCE = 1e-30


class Standardiser(nn.Module):
    """Subtracts a running mean and divides by a running deviation, whatever the units, and clips to ±10.

    An input that has never varied gives 0, since no network has learned what a change of it means. One that
    has hardly varied for its size, as a clock has, is held within what was seen, since the least drift would
    saturate it.
    """

    count: Tensor
    steady: Tensor
    """The number of rows that came before each input first varied."""
    mean: Tensor
    variance: Tensor
    low: Tensor
    high: Tensor
    scale: Tensor
    floor: Tensor
    ceiling: Tensor
    active: Tensor
    """False for codes, which keep their size."""

    def keep_statistics(self, shape: tuple[int, ...], dtype: str = "float32") -> None:
        """Creates statistics of this shape and type, for inputs that are all `active`."""
        self._largest, self._resolution = LARGEST[dtype], RESOLUTION[dtype]
        for name in ("count", "steady"):
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))
        limits = {"low": UNBOUNDED, "high": -UNBOUNDED, "floor": -UNBOUNDED, "ceiling": UNBOUNDED}
        for name, value in ({"mean": 0, "variance": 1} | limits).items():
            self.register_buffer(name, torch.full(shape, value, dtype=getattr(torch, dtype)))
        self.register_buffer("scale", torch.ones(shape))
        self.register_buffer("active", torch.ones(shape, dtype=torch.bool), persistent=False)

    def standardise(self, values: Tensor) -> Tensor:
        centred = values.clamp(self.floor, self.ceiling) - self.mean
        return (centred.float() * self.scale).clamp(-CLIP, CLIP)

    def fold_in(self, values: Tensor, valid: Tensor | None) -> None:
        """Adds the `valid` vectors or images, with any leading axes. Each pixel counts for its channel."""
        largest, shape = self._largest, self.mean.shape
        rows = values.flatten(0, -1 - len(shape))
        values = rows.movedim(1, -1).flatten(0, -2)
        weights = rows.new_ones(len(rows)) if valid is None else valid.flatten().float()
        weights = weights.repeat_interleave(len(values) // len(rows))[:, None]
        had_reading = (self.low < largest) & (self.high > -largest)
        self.count += weights.sum()
        share = (weights.sum() / self.count.clamp(min=1)).to(self.mean.dtype).where(had_reading, 1)
        self._move_moments(values, weights, share)
        real, values = (weights > 0) & ~values.isnan(), values.clamp(-largest, largest)
        self.low.copy_(self.low.minimum(values.where(real, UNBOUNDED).amin(0).view(shape)))
        self.high.copy_(self.high.maximum(values.where(real, -UNBOUNDED).amax(0).view(shape)))
        self.derive()

    def _move_moments(self, values: Tensor, weights: Tensor, share: Tensor) -> None:
        """Gives the readable values this share of the mean and the variance (Chan et al. 1979)."""
        readable, shape = values.abs() < self._largest, self.mean.shape
        values, used = values.where(readable, 0), weights * readable
        added = used.sum(0)
        # In float32, a large constant feature would get a mean beside its value and a variance of noise.
        mean = ((used * values).sum(0, dtype=torch.float64) / added.clamp(min=1)).to(self.mean.dtype)
        variance = ((used * (values - mean).square()).sum(0) / added.clamp(min=1)).view(shape)
        share, shift = share * (self.active & (added.view(shape) > 0)), mean.view(shape) - self.mean
        self.mean += share * shift
        self.variance.copy_(self.variance.lerp(variance, share) + share * (1 - share) * shift.square())

    def derive(self) -> None:
        """Sets the numbers that `standardise` uses, for each input that has been seen."""
        size, span, seen = self.mean.abs(), self.high - self.low, self.count > 0
        rounding = self._resolution * size
        self.steady.copy_(self.steady.where(span > rounding, self.count))
        # An input that begins to vary late fades in, as it meets weights that have never been trained.
        fading = (2 - 2 * self.steady / self.count.clamp(min=1)).clamp(max=1)
        scale = fading * (self.variance + rounding.square() + LEAST_VARIANCE).rsqrt()
        self.scale.copy_(scale.float().where(self.active & seen, self.scale))
        held = (span <= NARROW * size) | ~self.active
        self.floor.copy_(self.low.where(held, -UNBOUNDED).where(seen, self.floor))
        self.ceiling.copy_(self.high.where(held, UNBOUNDED).where(seen, self.ceiling))
