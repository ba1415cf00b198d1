"""Gives each part of a runtime the share of the plan that it needs."""

from dataclasses import replace

from paceline.actors.central.wire import ServerAddress
from paceline.core.algorithm import ReplayNeeds
from paceline.envs.curriculum import Curriculum
from paceline.learners.execution.compiling.timing import CompileTiming
from paceline.platform.data_paths.off_policy import MAX_GROUP_BYTES
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.actor_factory import ActorFactory
from paceline.platform.runtimes.collector_factory import CollectorFactory
from paceline.platform.runtimes.factories import (
    EvaluationFactory,
    LearnerFactory,
    ServerFactory,
)
from paceline.platform.runtimes.scheduling.group_size import GroupSize
from paceline.platform.runtimes.scheduling.settings import SchedulerSettings


def actor_factory(plan: Plan, gateway: ServerAddress | None = None) -> ActorFactory:
    config, path = plan.config, plan.data_path
    return ActorFactory(
        algo=None if path.policy_servers else config.algo,
        task=plan.task,
        actors=replace(config.actors, count=path.actor_workers),
        env=config.env,
        source=plan.training_source,
        codec=plan.agent_codec if config.env.native_vector else None,
        rules=plan.rules,
        clips_inputs=config.algo.clips_inputs,
        curriculum=Curriculum.of(config.env),
        make_writer=path.writer_factory(),
        chunks_per_store=path.chunks_per_store,
        seeds=plan.seeds,
        costs=config.algo.costs,
        for_replay=isinstance(config.algo.buffer(), ReplayNeeds),
        gateway=gateway,
    )


def server_factory(plan: Plan) -> ServerFactory:
    max_wait = plan.config.actors.max_wait if plan.data_path.policy_servers else 0
    return ServerFactory(plan.config.algo, plan.task, max_wait, plan.seeds)


def learner_factory(plan: Plan) -> LearnerFactory:
    learner, run, path = plan.config.learner, plan.config.run, plan.data_path
    # As with recording, the user must say that an encoder of their own always runs the same operations.
    may_trace = not path.algo.encoder if learner.graph is None else learner.graph
    timing = CompileTiming(
        bool(learner.compile), not path.crosses_processes, run.steps, run.updates, run.seconds
    )
    compiles = may_trace if learner.compile is None else learner.compile
    collectors = _collector_factory(plan) if path.collectors else None
    return LearnerFactory(path, learner, plan.seeds, timing if compiles else None, plan.dataset, collectors)


def _collector_factory(plan: Plan) -> CollectorFactory:
    clip_rewards = plan.config.env.clip_rewards
    return CollectorFactory(plan.data_path, plan.training_source, plan.agent_codec, clip_rewards, plan.seeds)


def evaluation_factory(plan: Plan, gateway: ServerAddress | None = None) -> EvaluationFactory:
    config = plan.config
    source = plan.source.with_kwargs({**plan.source.family.eval_kwargs, **config.env.eval_kwargs})
    return EvaluationFactory(
        config.algo,
        plan.task,
        plan.rules,
        source,
        config.eval,
        config.wandb.video,
        config.env.randomize,
        gateway,
    )


def scheduler_settings(plan: Plan) -> SchedulerSettings:
    config, path = plan.config, plan.data_path
    return SchedulerSettings(
        actors=path.actor_workers,
        learners=path.learners,
        servers=path.policy_servers,
        shards=len(path.shards.capacities),
        chunk_steps=path.chunk_steps,
        group_size=_group_size(plan),
        max_chunks_per_grant=path.max_chunks_per_grant,
        actors_pause=path.actors_pause,
        actor_timeout=config.actors.timeout,
        timeout=config.runtime.timeout,
        max_restarts=config.runtime.max_restarts,
        collectors=path.collectors,
    )


def _group_size(plan: Plan) -> GroupSize:
    """Only a lone learner's groups from replay alone can grow, and only if the user has not sized them."""
    path, shards = plan.data_path, plan.data_path.shards
    from_shards_alone = shards.capacities and not (plan.config.data.path or path.collectors)
    fixed = not from_shards_alone or "learner.group" in plan.given or path.learners > 1
    largest = 1 if fixed else max(1, MAX_GROUP_BYTES // (path.group_samples * plan.task.sample_bytes))
    return GroupSize(
        path.group_batches, path.group_samples, largest, prioritized=shards.priority_exponent > 0
    )
