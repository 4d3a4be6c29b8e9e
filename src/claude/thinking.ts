// From version 4.7 on, thinking comes back with no text unless the request asks for some. The newest models also write
// their notes between tool calls as thinking, so those are lost with it.
import type { Params } from '../util/api.js';
import { findModel, type Model } from './models.js';

type Thinking = NonNullable<Params['thinking']>;

/** Whoever turns thinking on expects to read it, as they could on older models. A `display` of their own stands. */
export function withDisplay(thinking: Thinking, { omitsThinking }: Model): Thinking {
  const isOn = thinking.type === 'adaptive' || thinking.type === 'enabled';
  return omitsThinking && isOn && thinking.display === undefined ? { ...thinking, display: 'summarized' } : thinking;
}

/** The parameters that show the thinking which a model does anyway. They turn none on, so they cost nothing. */
export function paramsToShowThinking(model: string): Params {
  return findModel(model)?.thinksUnasked ? { thinking: { type: 'adaptive', display: 'summarized' } } : {};
}
