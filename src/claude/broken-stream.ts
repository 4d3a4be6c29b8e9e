/** A stream that cannot be trusted or read to its end. Nothing of its reply is kept, and the request may be sent again. */
export class BrokenStream extends Error {
  override readonly name = 'BrokenStream';
  /** Whether the connection dropped, which can lose events that were sent, and so billed. */
  readonly dropped: boolean;

  constructor(message: string, { dropped = false, ...options }: ErrorOptions & { dropped?: boolean } = {}) {
    super(message, options);
    this.dropped = dropped;
  }
}
