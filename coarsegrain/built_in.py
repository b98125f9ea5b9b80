"""The built-in components, offered through the same hooks as a plugin's."""

from coarsegrain.core.distance import KL, Euclidean
from coarsegrain.core.registry import hookimpl
from coarsegrain.io.formats import LOADERS
from coarsegrain.io.random_models import RandomModel
from coarsegrain.stages.backend import Threads
from coarsegrain.stages.evaluate.behaviour import Behaviour
from coarsegrain.stages.evaluate.bounds import Bounds
from coarsegrain.stages.evaluate.default import Default
from coarsegrain.stages.evaluate.distortion import Agreement, Distortion
from coarsegrain.stages.evaluate.features import FeatureLoss
from coarsegrain.stages.evaluate.flows import SteadyFlows, SteadyPotentials, TerminalResistances
from coarsegrain.stages.evaluate.groups import Groups
from coarsegrain.stages.evaluate.kinetics import Kinetics
from coarsegrain.stages.evaluate.lumpability import Lumpability
from coarsegrain.stages.evaluate.outbreaks import Outbreaks
from coarsegrain.stages.evaluate.spectral import Eigenvalues, Eigenvectors, Synchronization
from coarsegrain.stages.evaluate.structure import StructureCheck
from coarsegrain.stages.evaluate.walkers import Relaxation, Walkers
from coarsegrain.stages.geometry.eigen import Eigen
from coarsegrain.stages.geometry.eigensolvers import Auto, Dense, Krylov, Lobpcg, ShiftInvert
from coarsegrain.stages.geometry.elimination import Elimination
from coarsegrain.stages.geometry.features import Features
from coarsegrain.stages.geometry.flows import Flows
from coarsegrain.stages.geometry.links import Links
from coarsegrain.stages.geometry.outbreaks import OutbreakProfiles
from coarsegrain.stages.geometry.potentials import Potentials
from coarsegrain.stages.geometry.rows import Rows
from coarsegrain.stages.geometry.symmetrised import Symmetrised
from coarsegrain.stages.partition.annealing import Annealing
from coarsegrain.stages.partition.energy import Energy
from coarsegrain.stages.partition.given import Given
from coarsegrain.stages.partition.kmeans import KMeans
from coarsegrain.stages.partition.lumpable import Lumpable
from coarsegrain.stages.partition.metastable import Metastable
from coarsegrain.stages.partition.one_dimensional import EqualComponents, Intervals, IntervalsKMeans, Optimal
from coarsegrain.stages.partition.regions import Regions
from coarsegrain.stages.partition.zones import Zones
from coarsegrain.stages.projector.mean import Mean
from coarsegrain.stages.projector.spectral import Exact, Invariant
from coarsegrain.stages.projector.structural import Structural
from coarsegrain.stages.purpose.communities import Communities
from coarsegrain.stages.purpose.diffusion import Diffusion
from coarsegrain.stages.purpose.eigenvalues import EigenvaluesPurpose
from coarsegrain.stages.purpose.flows import FlowsPurpose
from coarsegrain.stages.purpose.kinetics import KineticsPurpose
from coarsegrain.stages.purpose.learning import Learning
from coarsegrain.stages.purpose.roles import Roles
from coarsegrain.stages.purpose.spreading import Spreading
from coarsegrain.stages.reduce.calibrated import Calibrated
from coarsegrain.stages.reduce.exits import Exits
from coarsegrain.stages.reduce.flows import FlowFit
from coarsegrain.stages.reduce.galerkin import Galerkin
from coarsegrain.stages.reduce.hummer_szabo import HummerSzabo
from coarsegrain.stages.reduce.one_way import OneWay
from coarsegrain.stages.structure.chains import Generator, Stochastic
from coarsegrain.stages.structure.graphs import Adjacency, GeneralMatrix, Laplacian


@hookimpl
def coarsegrain_loaders() -> list[type]:
    return [*LOADERS, RandomModel]


@hookimpl
def coarsegrain_purposes() -> list[type]:
    return [
        Diffusion,
        Communities,
        FlowsPurpose,
        Spreading,
        KineticsPurpose,
        Roles,
        Learning,
        EigenvaluesPurpose,
    ]


@hookimpl
def coarsegrain_structures() -> list[type]:
    return [Adjacency, Laplacian, GeneralMatrix, Stochastic, Generator]


@hookimpl
def coarsegrain_geometries() -> list[type]:
    return [Eigen, Elimination, Rows, Flows, Symmetrised, Links, Potentials, OutbreakProfiles, Features]


@hookimpl
def coarsegrain_evaluators() -> list[type]:
    return [
        Default,
        FeatureLoss,
        Eigenvalues,
        Eigenvectors,
        Bounds,
        Synchronization,
        Behaviour,
        Walkers,
        Relaxation,
        Groups,
        SteadyFlows,
        SteadyPotentials,
        TerminalResistances,
        Outbreaks,
        StructureCheck,
        Distortion,
        Agreement,
        Kinetics,
        Lumpability,
    ]


@hookimpl
def coarsegrain_distances() -> list[type]:
    return [Euclidean, KL]


@hookimpl
def coarsegrain_eigensolvers() -> list[type]:
    return [Auto, Dense, ShiftInvert, Lobpcg, Krylov]


@hookimpl
def coarsegrain_partitioners() -> list[type]:
    return [
        Regions,
        Zones,
        Energy,
        Annealing,
        KMeans,
        Metastable,
        Optimal,
        Intervals,
        IntervalsKMeans,
        EqualComponents,
        Given,
        Lumpable,
    ]


@hookimpl
def coarsegrain_projectors() -> list[type]:
    return [Structural, Exact, Invariant, Mean]


@hookimpl
def coarsegrain_reducers() -> list[type]:
    return [Galerkin, HummerSzabo, Calibrated, OneWay, Exits, FlowFit]


@hookimpl
def coarsegrain_backends() -> list[type]:
    return [Threads]
