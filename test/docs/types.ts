// Compiled with the samples, never run. An expected error that does not occur is an error too.
import type { IssuesOpenedEvent } from '@octokit/webhooks-types';
import { defineHandler, type ForwardedEvent } from 'ackline/handler';
import { runHandler, signRequest } from 'ackline/testing';
import type Stripe from 'stripe';

const stripe = defineHandler<Stripe.Event>(
  async (event, context) => {
    const payload = event.json();
    // @ts-expect-error: only some events are about an invoice
    payload.data.object.amount_paid;
    if (payload.type !== 'invoice.paid') return;
    const amount = await context.once('read', async () => payload.data.object.amount_paid);
    amount satisfies number;
    // @ts-expect-error: a step keeps the type of its result
    amount satisfies string;
    return { effectId: payload.data.object.id };
  },
  {
    authorize: (event) => event.json().livemode,
    reconcile: async (event) => ({ outcome: 'happened', effectId: event.json().id }),
  },
);

defineHandler<IssuesOpenedEvent>((event) => ({ effectId: event.json().issue.node_id }));
// @ts-expect-error: an untyped payload is unknown, not any
defineHandler((event) => ({ effectId: event.json().id }));
// @ts-expect-error: an effect id is a string
defineHandler(() => ({ effectId: 1 }));
// @ts-expect-error: there is no such outcome
defineHandler(() => undefined, { reconcile: () => ({ outcome: 'maybe' }) });
// @ts-expect-error: authorize must answer
defineHandler(() => undefined, { authorize: () => undefined });

await runHandler(stripe, { provider: 'stripe' }, { crash: [{ during: 'read' }, 'end'] });
// @ts-expect-error: there is no such provider
await runHandler(stripe, { provider: 'strype' });

const request = signRequest({ provider: 'github', secret: 'secret' });
await fetch(request.url, request);

declare const message: ForwardedEvent<Stripe.Event>;
// @ts-expect-error: the body may have gone by reference
message.body satisfies string;
if (!message.reference) message.body satisfies string;
