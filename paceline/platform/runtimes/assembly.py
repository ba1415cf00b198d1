"""Gives each part of a runtime the share of the plan that it needs."""

from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.factories import (
    MAX_EVALUATION_ENVS,
    ActorFactory,
    EvaluationFactory,
    LearnerFactory,
)
from paceline.platform.runtimes.scheduling.settings import SchedulerSettings


def actor_factory(plan: Plan) -> ActorFactory:
    return ActorFactory(plan.data_path, plan.config.env, plan.training_source, plan.codec, plan.seeds)


def learner_factory(plan: Plan) -> LearnerFactory:
    return LearnerFactory(plan.data_path, plan.config.learner, plan.seeds)


def evaluation_factory(plan: Plan) -> EvaluationFactory:
    config = plan.config
    source = plan.source.with_kwargs({**plan.source.family.eval_kwargs, **config.env.eval_kwargs})
    return EvaluationFactory(config.algo, plan.task, source, config.eval, config.wandb.video)


def scheduler_settings(plan: Plan) -> SchedulerSettings:
    config, path = plan.config, plan.data_path
    return SchedulerSettings(
        actors=config.actors.count,
        shards=len(path.shards.capacities),
        chunk_steps=path.chunk_steps,
        max_chunks_per_grant=path.max_chunks_per_grant,
        actors_pause=path.actors_pause,
        evaluates=config.eval.every is not None,
        actor_timeout=config.actors.timeout,
        evaluator_timeout=MAX_EVALUATION_ENVS * config.actors.timeout,
        timeout=config.runtime.timeout,
        max_restarts=config.runtime.max_restarts,
    )
