// A service that was written for Stripe, and knows nothing of Ackline.
import type { RequestListener } from 'node:http';
import { buffer } from 'node:stream/consumers';
import Stripe from 'stripe';

/** `paid` is its database: the amount paid, by invoice. */
export function billingService(secret: string, paid: Map<string, number>): RequestListener {
  return async (request, response) => {
    let event: Stripe.Event;
    try {
      event = Stripe.webhooks.constructEvent(
        await buffer(request),
        String(request.headers['stripe-signature']),
        secret,
      );
    } catch {
      response.writeHead(400).end('The signature does not hold.');
      return;
    }
    if (event.type === 'invoice.paid') paid.set(event.data.object.id, event.data.object.amount_paid);
    response.writeHead(204).end();
  };
}
