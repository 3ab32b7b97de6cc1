"""Every tolerance of the verdict, with its reason.

The figures are for noise of scale 1 (see `noise.py`). They grow with the noise that a port shows, as far as rounding
can make it, and shrink no further than to a quarter: a smaller difference does not matter.
"""

from dataclasses import dataclass, fields

DEFAULT_MIN_SCORE = 0.5
DEFAULT_MAX_LOSS = 10.0
LEAST_SCALE = 1 / 4
# With fewer samples than this, their scatter says little about the noise.
FEWEST_FOR_NOISE = 8
# Above this a port is noisy: its rounding has biases of its own, and is less even.
QUIET = 2.0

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
# A noisier port gets more, up to these.
MOST_OUTLIERS, MOST_LOSSES = 0.35, 0.06
# However noisy a port is, a score that changes by this much has not agreed, nor has a box that moves by this part.
MOST_SCORE_CHANGE, MOST_BOX_CHANGE = 0.3, 0.3
# A score or a probability that changes by less is as good as it was. Near 0 or 1, more than that is harmless too.
SCORE_FLOOR, UNLIKELY_FLOOR = 0.004, 0.025
# Sizes in pixels are for images up to this long. A longer one is an enlargement of what the model computed.
NOMINAL_SIDE = 640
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
# A quantiser also clips, which shrinks boxes and lowers scores by this many. It moves nothing one way.
CLIPPING_BIAS_OF_SIZES, CLIPPING_BIAS_OF_SCORES = 2.0, 2.5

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
    bias_pixels: float = 0.3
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


def tolerances_at(scale: float) -> Tolerances:
    return Tolerances(**{entry.name: getattr(Tolerances, entry.name) * scale for entry in fields(Tolerances)})
