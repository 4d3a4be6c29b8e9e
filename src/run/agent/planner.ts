// Makes a thread's `Plan` from its agent's settings, and makes it again only when something that it rests on changes.
import { findModel } from '../../claude/models.js';
import type { Target } from '../../claude/target.js';
import { isDeferred, sum, type Weight, weighDeferred, weighText, weighTools } from '../../context/size.js';
import type { Prompt, StoredLimits } from '../../loop/entries.js';
import { withoutTools } from '../../loop/fold/setup.js';
import { type Budget, ceilingsOf } from '../../loop/limits/limits.js';
import type { Plan } from '../../loop/request/plan.js';
import { offersRecall, withoutRejectedFields, withRecall } from '../../loop/request/variants.js';
import type { Thread } from '../../loop/state.js';
import type { Route } from '../../loop/task.js';
import { RECALL } from '../../loop/words.js';
import { nameOf } from '../../tools/toolbox.js';
import { textOf } from '../../util/api.js';
import { same } from '../../util/json.js';
import type { Config } from './config.js';
import type { AgentGraph } from './graph.js';

/** All that a plan rests on, and that can change. */
interface Basis extends Pick<Thread, 'setup' | 'disabled'> {
  agent: Config;
  route: Route;
  /** How many features the route has been found to lack. */
  lacking: number;
  recalls: boolean;
  limits: StoredLimits;
  above: Budget | undefined;
}

export class Planner {
  readonly #firstAgent: Config;
  readonly #thread: Thread;
  readonly #agentGraph: AgentGraph;
  readonly #hasStore: boolean;
  #last: (Basis & { plan: Plan }) | undefined;

  constructor(firstAgent: Config, thread: Thread, agentGraph: AgentGraph, hasStore: boolean) {
    this.#firstAgent = firstAgent;
    this.#thread = thread;
    this.#agentGraph = agentGraph;
    this.#hasStore = hasStore;
  }

  planFor(agent: Config, parent: Plan | undefined, hasApprover: boolean): Plan {
    if (this.#last && this.#stillHolds(this.#last, agent, parent)) return this.#last.plan;
    const { task, setup, disabled } = this.#thread;
    const { route, brief } = task;
    const plan = this.#make(agent, parent?.budgets ?? [], hasApprover);
    const [lacking, recalls] = [route.learned.off.length, offersRecall(this.#thread)];
    this.#last = {
      plan,
      agent,
      route,
      lacking,
      recalls,
      limits: brief.limits,
      setup,
      disabled,
      above: parent?.budgets[0],
    };
    return plan;
  }

  #stillHolds(last: Basis, agent: Config, parent: Plan | undefined): boolean {
    const { task, setup, disabled } = this.#thread;
    return (
      last.agent === agent &&
      last.route === task.route &&
      last.lacking === task.route.learned.off.length &&
      last.recalls === offersRecall(this.#thread) &&
      last.limits === task.brief.limits &&
      last.setup === setup &&
      same(last.disabled, disabled) &&
      last.above === parent?.budgets[0]
    );
  }

  #make(agent: Config, above: readonly Budget[], hasApprover: boolean): Plan {
    const { task, setup, depth, disabled: wasOff } = this.#thread;
    const { targets, toolbox, hooks, context, cache, retry, runsCutCalls } = agent;
    const { secrets } = this.#agentGraph;
    // An agent that resumes a task may have fewer failovers, hooks and predicates than the one that began it.
    const index = Math.min(task.route.target, targets.length - 1);
    const own = targets[index] as Target;
    const chosen = hooks.beforeRequest && task.route.model ? agent.targetFor(task.route.model) : own;
    const fitted = withoutRejectedFields(this.#thread, chosen);
    const spec = context.recall === 'auto' ? toolbox.specs.get(RECALL.name) : undefined;
    const recall = spec?.builtIn && spec.definition;
    const target = recall && offersRecall(this.#thread) ? withRecall(fitted, recall) : fitted;
    const switchedOff = wasOff.filter((name) => toolbox.specs.get(name)?.enabled);
    const prompt: Prompt = { system: target.system, tools: target.tools };
    // A model that binds nothing can be sent another history than the rest, unless a search has loaded a tool in it.
    const hidesSystemMessages =
      !target.binds &&
      target.lacks.includes('system_message') &&
      !(setup?.frozen && setup.prompt?.tools.some(isDeferred));
    const frozen = hidesSystemMessages ? undefined : setup?.frozen;
    // The setup lags behind `enabled` while a turn is paused, and the request follows the setup.
    const sent = frozen ?? withoutTools(prompt, setup?.prefix === target.prefixId ? setup.off : switchedOff);
    const output = agent.output ?? this.#firstAgent.output;
    // The definitions that system messages have added are deferred in the request, but the model reads them.
    const added = new Map(frozen?.added.map((definition) => [nameOf(definition), definition]));
    const read =
      added.size > 0 ? sent.tools.map((definition) => added.get(nameOf(definition)) ?? definition) : sent.tools;
    // An earlier model's thinking is still in the history, and stays bound whichever model reads it now.
    const binds =
      target.binds || own.binds || (setup?.models.some((model) => findModel(model)?.binds ?? true) ?? false);
    return {
      target: { ...target, binds, system: sent.system, tools: sent.tools },
      prefix: weighPrefix({ system: sent.system, tools: read }, output?.grammar),
      deferred: weighDeferred(read),
      ownModel: own.model,
      prompt,
      toolbox,
      hidesSystemMessages,
      switchedOff,
      disabled: recall && target === fitted ? [...switchedOff, RECALL.name] : switchedOff,
      runsCutCalls,
      hasApprover,
      hasStore: this.#hasStore,
      hasFailover: index < targets.length - 1,
      prepares: hooks.beforeRequest !== undefined || toolbox.switchable.length > 0,
      reminds: hooks.remind !== undefined,
      budgets: [{ limits: ceilingsOf(this.#firstAgent.limits, task.brief.limits), task, depth }, ...above],
      attempts: retry.attempts,
      context,
      cache,
      output,
      secrets,
    };
  }
}

/** By the list of tools, which is the same array on every run of an agent that switches none. */
const toolWeights = new WeakMap<object, Weight>();

function weighPrefix({ system, tools }: Prompt, grammar: object | undefined): Weight {
  const weight = toolWeights.get(tools) ?? weighTools(tools);
  toolWeights.set(tools, weight);
  return sum(weighText(textOf(system ?? '') + (grammar ? JSON.stringify(grammar) : '')), weight);
}
