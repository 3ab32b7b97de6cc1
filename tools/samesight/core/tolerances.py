"""Every tolerance of the verdict, with its reason.

The figures are for bfloat16, which keeps 8 bits, so that one rounding is off by at most 0.4%. The other
precisions scale them. They bound what rounding can do to any network; how much of that a given port may use
follows from the noise that it shows (see `weighing.py`).
"""

from dataclasses import dataclass, fields

from samesight.base.errors import SamesightError

SCALES = {
    # Its own rounding is 65,000 times finer, but reordered sums, folded norms and Winograd's convolutions
    # cost some bits, and result files are often written with two or three decimals.
    "fp32": 1 / 32,
    # Three more bits than bf16, less one for values that fall among the subnormals.
    "fp16": 1 / 4,
    "bf16": 1.0,
    # 256 even steps over a tensor's whole range are coarser than 8 bits at each magnitude.
    "int8": 4.0,
}
UNKNOWN_PRECISION = "bf16"
DEFAULT_MIN_SCORE = 0.5

# The chance of a false alarm that each statistical test may take, shared among the groups it is run on.
FALSE_ALARM = 2e-4

# The share of detections that may be beyond their usual noise, and the share that may be outliers: networks
# amplify rounding wherever two candidates compete for an object, so the errors have a heavy tail.
UNUSUAL_RATE = 0.15
OUTLIER_RATE = 0.06
# The share of confident detections that may appear or vanish for a cause that results do not show, such as
# a proposal at its threshold. It is about one in 300; this leaves room for a less settled model.
LOSS_RATE = 0.008
CONFIDENT_SCORE = 0.75
# The two rates above are for a port as noisy as bf16, whose median errors are these. A quieter port gets
# proportionally less, so one that is otherwise exact is excused nothing.
MEDIAN_LOGIT_NOISE = 0.04
MEDIAN_BOX_NOISE = 0.002
# A file's weakest detections come and go far more often, but that several in a row do shows another threshold.
WEAK_LOSS_RATE = 0.15
# Where more than this share had to be excused, there were too few detections to say "same".
MOST_EXCUSED = 0.2

# Ties are shown by the data and need no noise, but they are the exception.
TIE_RATE = 0.15
# A neighbour kept by NMS has a score of its own. The very same score is a coincidence, unless coarsely stored.
EXACT_TIE_RATE = 0.003
# Boxes that suppress each other overlap by more than the NMS threshold, which is 0.45 or more in most models.
NEIGHBOUR_IOU = 0.45
NMS_THRESHOLDS = (0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8)
# One object's neighbours can outlive NMS together, so another threshold must show in this many images.
NMS_WITNESSES = 4

# Rounded weights are the same for every image, so rounding has a bias too. It is one draw of the same noise,
# and a part of it: a fault must stand out by more than this many standard deviations of a single detection.
ROUNDING_BIAS = 0.5

# A traced outline runs through the centres of the border pixels, and is often simplified after that.
POLYGON_PIXELS = 1.0
# A segmentation map's logits are computed at a stride of 4 or more, so a border is placed no better than this.
BORDER_PIXELS = 2
# A classifier is judged on this many classes, down to the probability that fp16 still holds in full.
TOP_CLASSES = 5
LEAST_PROBABILITY = 1e-4
# Rounding's largest error in a tensor stays within this many times its upper quartile.
TENSOR_SPIKE = 500.0
# Where a share p of a tensor's values holds its energy, as after a ReLU, the others still hold its error, which is
# then larger by 1 / sqrt(p). Past this factor the tolerance would reach what a wrong input does.
MOST_SPARSITY = 6.0
# Noise changes one image's gain and offset too, by up to this part of its own size.
GAIN_OF_NOISE = 0.5


@dataclass(frozen=True)
class Tolerances:
    # A box's edge may be off by the sum of three terms: a floor for files in whole pixels, a part of the box's
    # size for regressed offsets, and two roundings of the coordinate itself for heads that compute it in bf16.
    box_pixels: float = 0.6
    box_of_size: float = 0.02
    box_of_coordinate: float = 0.01
    # Rounding acts on the logit, so a score near 0.5 moves most. A logit of 10 takes errors of 0.04 from each
    # rounding, and dozens of layers add up. Near 0 and 1 the score's own last bits matter instead.
    logit: float = 0.6
    score: float = 0.02
    # A mask may differ by this mean shift of its edge, which favours thin ones, or by this part of its area.
    mask_pixels: float = 0.75
    mask_of_area: float = 0.1
    # How far rounding moves the IoU of two neighbours, and so across the NMS threshold.
    overlap: float = 0.02

    # A common offset below these is never a fault, however consistent. Half a pixel must be one.
    bias_pixels: float = 0.2
    bias_of_size: float = 0.005
    # An angle near a right angle has steps of 0.45 degrees in bf16.
    bias_degrees: float = 0.5
    bias_logit: float = 0.08
    # A score cut short, not rounded, to bf16 or to two decimals loses up to this much.
    bias_score: float = 0.01

    # A classifier's log-probabilities: a part of the logits' range, and a floor for probabilities in bf16.
    class_of_range: float = 0.05
    class_floor: float = 0.04
    # Rounded weights change the logits' scale by under 1%. A wrong temperature or output scale does more.
    class_gain: float = 0.02

    # A segmentation map: the part of the image that may change away from borders, where two classes are tied
    # over a whole patch; the part that may change in all; and the mean shift of its borders.
    map_interior: float = 0.01
    map_total: float = 0.06
    map_border_pixels: float = 1.5
    # Where the model's scores were seen, the part of the nearly tied pixels that may change, if that is more.
    map_of_near_ties: float = 1.0

    # A raw tensor: the error's root mean square over the tensor's, and a common gain or offset.
    tensor_error: float = 0.04
    tensor_bias: float = 0.01


# The tolerances above are for the tail. Most detections stay within this part of them.
USUAL = 0.5


def tolerances_for(precision: str) -> Tolerances:
    return Tolerances(
        **{entry.name: getattr(Tolerances, entry.name) * SCALES[precision] for entry in fields(Tolerances)}
    )


def coarsest(*precisions: str | None) -> str:
    """The precision whose rounding dominates. None stands for one that is not known."""
    names = [(precision or UNKNOWN_PRECISION).lower() for precision in precisions]
    for name in names:
        if name not in SCALES:
            raise SamesightError(f"unknown precision {name!r}. Choose from {', '.join(SCALES)}.")
    return max(names, key=SCALES.__getitem__)
