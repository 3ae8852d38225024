export const EXIT = { failed: 1, usage: 2, denied: 3, 'not-found': 4, interrupted: 130 } as const;

export const EXIT_CODES_HELP = `
Exit codes:
  0 done   1 failed or refused   2 bad usage   3 no credentials or permission   4 not found   130 interrupted`;
