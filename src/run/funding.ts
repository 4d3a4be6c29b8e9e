export type Settlements = Set<Promise<void>>;
export type Source = unknown;
export class Funding {}
