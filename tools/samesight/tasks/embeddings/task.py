"""Embedding as a task."""

from collections.abc import Mapping
from typing import Any

from samesight.base.arrays import Array
from samesight.core.findings import Weighing
from samesight.core.ids import ImageId
from samesight.core.results import ImageInfo
from samesight.core.task import Comparison, Histogram, Scene, Task, apart
from samesight.tasks.embeddings.causes import EmbeddingCauses
from samesight.tasks.embeddings.neighbours import SHOWN
from samesight.tasks.embeddings.result import Embedding, directions, length_of
from samesight.tasks.embeddings.weighing import WithNeighbours, weigh_embeddings


class EmbeddingTask(Task[Embedding]):
    result = Embedding
    verb = "embedded"
    histograms: Mapping[str, Histogram] = {
        "cosine_distance": Histogram("Cosine distance", "1 less the cosine between the sides"),
        "shift": Histogram("Shift", "as a part of the distance between two images"),
    }
    causes = EmbeddingCauses()

    def weigh(self, pairs: Mapping[ImageId, tuple[Embedding, Embedding]], comparison: Comparison) -> Weighing:
        return weigh_embeddings(pairs, comparison)

    def implausible(self, result: Embedding, image: ImageInfo | None) -> str:
        return "embeddings whose values are all alike" if (result.vector == result.vector[0]).all() else ""

    def distance(self, first: Embedding, second: Embedding) -> float:
        return apart(directions(first.vector), directions(second.vector))

    def to_arrays(self, result: Embedding) -> tuple[Mapping[str, Array], Any]:
        return {"vector": result.vector}, {"pooling": result.pooling} if result.pooling else {}

    def describe(self, result: Embedding, labels: Mapping[int, str]) -> str:
        start = ", ".join(f"{value:.3g}" for value in result.vector[:3])
        return f"{len(result.vector)} dimensions, length {length_of(result.vector):.3g}: {start}, …"

    def draw(self, scene: Scene[Embedding]) -> dict[str, Any]:
        """The images that each side finds nearest to this one, with their cosines."""
        near = next((x.neighbours for x in scene.findings if isinstance(x, WithNeighbours)), {})
        nearest = {}
        for index, side in enumerate(("reference", "candidate")):
            ranked = sorted(((key, float(both[index])) for key, both in near.items()), key=lambda x: -x[1])
            nearest[side] = [(key, round(cosine, 4)) for key, cosine in ranked[:SHOWN]]
        return {"neighbours": nearest} if near else {}
