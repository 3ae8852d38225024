import { InvalidArgumentError } from 'commander';

export function parsePort(text: string): number {
  if (/^\d{1,5}$/.test(text.trim()) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError('Give a port from 1 to 65535, or 0 for a free one.');
}
