import { defineHandler } from 'ackline/handler';

export default defineHandler(async (event, context) => {
  // A step that has finished is skipped on a retry. Pass its key on to the system that has the effect.
  const effectId = await context.once('greet', async (idempotencyKey) => {
    console.log(`Handled ${event.type} ${event.id} from ${event.source}`);
    return idempotencyKey;
  });
  return { effectId };
});
