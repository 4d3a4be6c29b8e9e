/** A stream that cannot be trusted or read to its end. Nothing of its reply is kept, and the request may be sent again. */
export class BrokenStream extends Error {
  override readonly name = 'BrokenStream';
}

/** Nothing at all arrived for the idle timeout. */
export class Silence extends BrokenStream {}
