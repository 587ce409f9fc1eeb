"""Grow and prune, for real data."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np

from gapgraph.graph.builders import share_out
from gapgraph.training.budgeted import Budgeted
from gapgraph.training.cutting import prune_soundly, remove_dead_units
from gapgraph.training.growth import Growth, add_at_zero, layers_of, neighbours, new_pairs
from gapgraph.training.knobs import K
from gapgraph.training.paper import PaperGAP
from gapgraph.training.problem import Problem
from gapgraph.training.recipe import Action, Recipe, learn, settle, stalled
from gapgraph.training.trainer import Trainer
from gapgraph.training.units import add_to_cascade, add_to_layers


@dataclass(frozen=True)
class GAP(Budgeted):
    _: KW_ONLY
    units: int | None = None
    layers: int = 1
    cascade: bool = False
    direct: bool = False
    regrow: float = 0.0
    growth: Growth | str = "gradient"
    recycle: bool = False
    patience: int | None = None

    paper = PaperGAP

    def recipe(self, problem: Problem, rng: np.random.Generator) -> Recipe:
        epochs, units = self.epochs_for(problem), self.units or round(K["units"] * self.edges**0.5)
        n_stages, cuts = min(K["stages"], units), K["cuts"]
        each = epochs * (1 - K["finish"]) / n_stages / (cuts + K["warm"])
        stages: list[list[Action]] = []
        for stage in range(n_stages):
            count = units * (stage + 1) // n_stages - units * stage // n_stages
            actions = [
                partial(self._grow, count=count, wanted=units * (stage + 1) // n_stages),
                learn(each * K["warm"]),
            ]
            for cut in range(cuts):
                actions += [partial(self._cut, left=((cuts - cut - 1) / (cuts - cut)) ** K["power"]), learn(each)]
            stages.append([*actions[:-1], remove_dead_units, actions[-1]])
        stages.append(settle(epochs * K["finish"]))
        net = self.first_network(problem, [] if self.cascade else [0] * self.layers, 0, rng)
        is_grown = partial(stalled, patience=self.patience)
        return Recipe(net, self.learning_for(problem), stages, partial(self._cut, left=0), is_grown)

    def _grow(self, trainer: Trainer, count: int, wanted: int) -> None:
        inputs, *hidden, outputs = layers_of(trainer)
        places = list(neighbours(trainer)) if hidden else []
        if self.cascade and hidden:
            places = [(inputs, trainer.network.hidden), (trainer.network.hidden, outputs)]
        pairs = [
            new_pairs(trainer, self.growth, *place, int(self.regrow * self.edges / len(places))) for place in places
        ]
        if self.direct:
            pairs.append(new_pairs(trainer, self.growth, inputs, outputs, self.edges))
        if pairs:
            add_at_zero(trainer, pairs)
        if self.recycle:
            count = wanted - len(trainer.network.hidden)
        room = int((K["peak"] + 1) * self.edges - trainer.network.n_edges)
        if count * (len(inputs) + len(outputs)) > room:
            room = min(room, int(K["sampled_peak"] * self.edges))
        if self.cascade:
            add_to_cascade(trainer, count, room, self.activation)
        else:
            counts = 1 + share_out(
                max(count - self.layers, 0), 0.5 ** np.arange(self.layers), np.full(self.layers, count)
            )
            add_to_layers(trainer, counts.tolist(), room, self.activation)

    def _cut(self, trainer: Trainer, left: float) -> None:
        excess = max(trainer.network.n_edges - self.edges, 0)
        prune_soundly(trainer, self.edges + int(excess * left), self.score)
