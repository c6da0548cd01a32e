"""The [preprocess] keys that derive features from an image: attribute profiles, indices and windows."""

from hpcval.engine.settings import Setting

MAX_WINDOW_RADIUS = 32
_WITH_PROFILE = {"profile": ("morphological", "self-dual")}
SETTINGS = (
    Setting(
        "profile",
        "choice",
        "Scenes: use extended attribute profiles (EAP), which describe each pixel's neighbourhood. They are "
        "computed "
        "from the whole image, without its labels.",
        default="none",
        choices=("none", "self-dual", "morphological"),
        grid=["none", "morphological"],
    ),
    Setting(
        "profile_components",
        "integer",
        "The number of principal components of the image that are filtered; at most the band count.",
        default=4,
        minimum=1,
        simpler="lower",
        only=_WITH_PROFILE,
    ),
    Setting(
        "profile_area",
        "list",
        "Area thresholds: each removes the regions with fewer pixels.",
        default=[25, 100, 500, 1000, 5000],
        above=0,
        only=_WITH_PROFILE,
    ),
    Setting(
        "profile_deviation",
        "list",
        "Standard-deviation thresholds, as fractions of the component's: each removes the regions below it, "
        "such as [0.1, 0.2, 0.4].",
        above=0,
        only=_WITH_PROFILE,
    ),
    Setting("profile_bands", "flag", "Keep the bands beside the profile.", default=False, only=_WITH_PROFILE),
    Setting(
        "spectral_indices",
        "text",
        "Add the normalised difference (a - b) / (a + b) of pairs of bands, by name or number, such as "
        '"B08:B04, B03:B08", or of "all" pairs.',
        choices=("none", "all"),
    ),
    Setting(
        "window_statistics",
        "choice",
        "Scenes: add the mean, or the mean and the standard deviation, of each band and index in a square "
        "window around the pixel.",
        choices=("none", "mean", "mean-sd"),
        grid=["none", "mean-sd"],
    ),
    Setting(
        "window",
        "integer",
        "The side of that window in pixels; an odd number.",
        default=5,
        minimum=3,
        maximum=2 * MAX_WINDOW_RADIUS + 1,
        simpler="lower",
        only={"window_statistics": ("mean", "mean-sd")},
    ),
)
