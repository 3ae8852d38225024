/** The run's time. It differs from the machine's only when a test moves it. */
export class Clock {
  offsetMs = 0;

  now(): number {
    return Date.now() + this.offsetMs;
  }
}
