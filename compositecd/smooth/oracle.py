"""What the certificate and the automatic method ask of g.

An oracle lives for one solve. Its points hold x (flattened, and scaled if standardised) and
then any intercepts.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array, numeric, positional, require_finite, summing_error
from compositecd.smooth.cache import Cache
from compositecd.smooth.taylor.base import Taylor
from compositecd.smooth.taylor.differences import Differences
from compositecd.smooth.taylor.recession import from_point

type Growth = Callable[[Array], float]


@attrs.define(eq=False)
class Measurement:
    """g at `point`, computed from that point alone."""

    point: Array
    value: float
    gradient: Array
    squares: Array
    curvature: float
    """curvature·squares[i] is a typical second derivative along coordinate i."""
    energy: float
    """A scale for g in its own units, such as the height above its least value."""
    imbalance: float = 0.0
    """From 0 to 1: the share of the loss's derivative that the intercepts have yet to cancel.

    Measurements of all coordinates scale that share out of `gradient`, which makes the
    gradient that of a feasible dual point.
    """
    blur: float = 0.0
    """What `Oracle.balance` adds to `precision`, or 0 if only the intercepts are balanced."""


@attrs.frozen(eq=False)
class Start:
    """Where a run of the coordinate loop begins."""

    cache: Cache
    x: Array
    constants: Array
    """Lipschitz constants if `guaranteed`, else estimates."""
    guaranteed: bool


class Oracle:
    shape: tuple[int, ...]
    intercepts: int = 0
    scale: Array | None = None
    """What x is multiplied by in a point."""
    convex: bool = False
    quadratic: bool = False
    floor: float = -math.inf
    """A lower bound on g. The duality gap of a norm penalty needs one."""
    max_curvature: float = math.inf
    """max_curvature·squares[i] bounds the second derivative along coordinate i."""
    typical_curvature: float = 1.0
    """The last `Measurement.curvature` that rounding did not spoil."""
    caveat: str = ""
    """Why g is known not to be convex."""
    direct: bool = False
    """Whether coordinate steps on g itself beat building models of it."""
    has_summary: bool = False
    """Whether `compressed` can ever give one."""
    knows_squares: bool = True
    """False if `squares` mean nothing until `confirm` has run."""
    names: Sequence[Any] | None = None
    lower: Any = -math.inf
    upper: Any = math.inf
    """The bounds outside which g may be undefined."""
    precision: float = summing_error()
    """The error of a measured sum, as a share of the sizes of its terms."""
    moment_error: float = 0.0
    """Likewise for the columns' variances and covariances, on which `scale` rests."""
    decoding_error: float = 0.0
    """Likewise, what `decode` changes the predictions by."""
    fixed_extent: float = 0.0
    """The `extent` of any coordinates that it leaves out."""
    cancels: bool = False
    """Whether the gradient is Hx + c, whose terms grow with x however small their sum is."""
    recedes: bool = False
    """Whether g can fall for ever towards a finite limit, as a likelihood can."""

    @functools.cached_property
    def size(self) -> int:
        return math.prod(self.shape) + self.intercepts

    def confine(self, bounds: Callable[[], Array]) -> None:
        """Learn where to get the lower and upper bounds, outside which g may be undefined."""

    def balance(self, coordinates: Array) -> bool:
        """Whether, from now on, measurements may treat these coordinates as intercepts."""
        return False

    def encode(self, x: Any, intercept: Any, name: str) -> Array:
        """The point for a user's x. No intercept means zero."""
        array = numeric(name, positional(name, x, self.names))
        if array.shape not in (self.shape, (math.prod(self.shape),), (*self.shape, 1)):
            raise ValueError(
                f"{name} has shape {array.shape}, but the objective needs {self.shape}"
            )
        require_finite(name, array)
        point = np.zeros(self.size)
        point[: array.size] = array.ravel() * (1.0 if self.scale is None else self.scale)
        if intercept is not None:
            constant = numeric("intercept", intercept)
            require_finite("intercept", constant)
            if not self.intercepts and constant.any():
                raise ValueError("an intercept was given, but the objective has none")
            point[array.size :] = constant if self.intercepts else 0.0
        return point

    def decode(self, point: Array) -> tuple[Array, Any]:
        """A new x, and the intercept."""
        x = point[: len(point) - self.intercepts]
        return (x.copy() if self.scale is None else x / self.scale).reshape(self.shape), 0.0

    def uncentred(self, point: Array) -> Array:
        """The point with the user's own intercepts, as `taylor` takes it."""
        x = point[: len(point) - self.intercepts]
        return np.append(x, self.decode(point)[1]) if self.intercepts else point.copy()

    def centred(self, point: Array) -> Array:
        """The inverse of `uncentred`."""
        if not self.intercepts:
            return point
        own = self.encode(self.decode(point)[0], point[-self.intercepts :], "x")
        return np.append(point[: -self.intercepts], own[-self.intercepts :])

    def reported(self, intercepts: Array) -> Any:
        """An uncentred point's intercepts, as a result holds them."""
        return intercepts.copy() if len(self.shape) > 1 else float(intercepts[0])

    def taylor(self, point: Array, barrier: float = 0.0) -> Taylor:
        """g to second order at an uncentred point; by default, from differences of gradients.

        With a `barrier`, a term that is flat just beside a steep rise keeps some curvature, for
        about that much more error in the value.
        """

        def gradient(x: Array) -> Array | None:
            there = self.measure(x)
            return there.gradient if there.value < math.inf else None

        at = self.measure(point)
        if not at.value < math.inf:
            return Taylor()
        return Differences(at, gradient, (self.lower, self.upper), self.precision)

    @property
    def moduli(self) -> Array | None:
        """A diagonal that the Hessian is at least, everywhere, on all but the intercepts."""
        return None

    @functools.cached_property
    def baseline(self) -> float:
        """g's size at zero, against which a fit is exact."""
        value = self.value(np.zeros(self.size))
        height = value - self.floor if self.floor > -math.inf else abs(value)
        return height if height < math.inf else 0.0

    def factorises_cheaply(self) -> bool:
        """Whether one Newton step, which a proof would need anyway, beats any coordinate steps."""
        return False

    def evenly_scaled(self, point: Array) -> bool:
        """Whether `squares` are known to be typical of g on the support, and not of one outlier."""
        return False

    def outlier(self) -> tuple[int, int, float] | None:
        """The row, column and value of a cell that dwarfs the rest of its column."""
        return None

    def origin(self) -> Measurement | None:
        """A measurement at x = 0 with good intercepts, if one has come for free."""
        return None

    def settle(self, point: Array) -> Array:
        """The point, with intercepts that suit its x."""
        return point

    def value(self, point: Array) -> float:
        return self.measure(point).value

    def measure(self, point: Array) -> Measurement:
        raise NotImplementedError

    def advise(self, squares: Array) -> bool:
        """Offer a guess at `squares`, for use until `confirm`. Returns whether that is enough."""
        return False

    def confirm(self, measurement: Measurement) -> Measurement:
        """The measurement with trustworthy `squares`, where those are costly."""
        return measurement

    def start(self, point: Array) -> Start:
        raise NotImplementedError

    def leave(self, x: Array) -> Array:
        """The point for the x of a run that began with `start`."""
        return x.copy()

    def restriction(self) -> Restriction:
        return Restriction(self)

    def compressed(self, solves: int) -> Oracle | None:
        """The same g from a summary of its data, if that pays over so many solves."""
        return None

    def repetition(self) -> float:
        """How many observations a row stands for, on average."""
        return 1.0

    def round_trips(self) -> int:
        """How many graphs it has sent to a Dask scheduler and waited for."""
        return 0

    def expanded(self, point: Array) -> Array:
        """A summary's point, as one of the oracle that it came from."""
        return point

    def trusts(self, extent: float, error: float) -> bool:
        """Whether its value errs by under `error` at an x of that extent; a summary's may not."""
        return True

    def recession(self, point: Array, rising: Array, falling: Array, along: Growth) -> str | None:
        """Why f has no minimiser, if that can be shown from near `point`.

        `rising` and `falling` are h's rates of growth as each coordinate goes to ±infinity.
        They overstate that of a group, which `along` gives for any ray.
        """
        if not self.recedes:
            return None
        return from_point(self.taylor(self.uncentred(point)), self.intercepts, rising, falling)


class Restriction:
    """g on a working set of coordinates, with all others at zero."""

    has_hessian: bool = False
    has_cache: bool = False
    opaque: bool = False
    """Whether some of g is a user's own code, for which models are built from gradients."""
    joins_hessian: bool = False
    """Whether `add_hessian` works, though it only pays beside a part that `has_hessian`."""
    keeps_gradient: bool = False
    """Whether reading a partial of `model` is free."""
    constant: bool = False
    """Whether the Hessian is the same everywhere."""

    pass_cost: float = 0.0
    """What `measure` costs, in matrix entries read."""
    gradient_cost: float = 0.0
    """Likewise `full_gradients`. Zero means that a working set saves nothing."""
    rank: float = math.inf
    """A bound on the rank of the Hessian."""
    stride: int = 1
    """One row in so many would do for a sampled Hessian."""
    batch: int = 1
    """How many snapshots are worth one pass of `full_gradients`."""

    def __init__(self, oracle: Oracle) -> None:
        self.oracle = oracle
        self.coordinates: Array = np.arange(0)
        self._latest: tuple[Measurement, Measurement] | None = None

    def select(self, coordinates: Array) -> None:
        """Set the working set. Its intercepts come first."""
        self.coordinates = coordinates

    def spread(self, x: Array) -> Array:
        point = np.zeros(self.oracle.size)
        point[self.coordinates] = x
        return point

    def measure(self, x: Array) -> Measurement:
        return self.part_of(self.oracle.measure(self.spread(x)))

    def part_of(self, whole: Measurement) -> Measurement:
        some = self.coordinates
        own = Measurement(
            whole.point[some], whole.value, whole.gradient[some], whole.squares[some],
            whole.curvature, whole.energy, whole.imbalance, whole.blur,
        )  # fmt: skip
        self._latest = own, whole
        return own

    def narrowed(self, whole: Measurement, error: float = 0.0) -> Measurement:
        """A measurement of the working set, from one of all coordinates at the same point.

        Its gradient may be as far off as a residual of `error`.
        """
        return self.measure(whole.point[self.coordinates])

    def snapshot(self, measurement: Measurement) -> Any:
        """What `full_gradients` needs to extend this measurement to all coordinates."""
        if self._latest is not None and self._latest[0] is measurement:
            return self._latest[1]
        return self.oracle.measure(self.spread(measurement.point))

    def full_gradients(self, snapshots: list[Any]) -> list[Measurement]:
        return snapshots

    def sweep_cost(self) -> float:
        """What updating each coordinate of `model` once costs."""
        return self.pass_cost

    def hessian_cost(self) -> float:
        """What a whole `add_hessian` costs, in matrix entries read."""
        return math.inf

    def newton_cost(self) -> float:
        """What an exact Newton step on the working set costs, with its compensated passes."""
        return 2 * self.hessian_cost() + len(self.coordinates) ** 3 / 20 + 12 * self.gradient_cost

    def reweigh(self, measurement: Measurement, damping: float) -> None:
        """Take curvature at this point from now on, at least `damping` times the typical one."""

    def add_hessian(self, first: int, out: Array, roughness: int) -> int:
        """Add the Hessian's rows and columns from `first` on to `out`.

        It may be as rough as asked: 0 exact, 1 single precision, 2 sampled. Returns how rough
        it is.
        """
        raise NotImplementedError

    def model(self, measurement: Measurement) -> Start:
        """The second-order model of g here, in a form that needs no Hessian matrix."""
        raise NotImplementedError
