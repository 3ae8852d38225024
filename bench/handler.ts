import { defineHandler } from 'ackline/handler';

/** Reads the event and does nothing else, so that what is measured is Ackline's own share. */
export default defineHandler(async (event) => ({
  effectId: (event.json() as { data: { object: { id: string } } }).data.object.id,
}));
