"""Each edit's fitting function. Its title is in `names`, and its settings go by the same name."""

from collections.abc import Callable

from explorer.shield.edits import (
    alphaedit,
    diverse_inversion,
    guided_distortion,
    safety_lora,
    talos,
    task_vector,
)
from explorer.shield.edits.fitting import Fitted, Material

FITTERS: dict[str, Callable[[Material], Fitted]] = {
    "task_vector": task_vector.fit,
    "talos": talos.fit,
    "safety_lora": safety_lora.fit,
    "diverse_inversion": diverse_inversion.fit,
    "guided_distortion": guided_distortion.fit,
    "alphaedit": alphaedit.fit,
}
