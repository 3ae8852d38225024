import { PutParameterCommand, type SSMClient } from '@aws-sdk/client-ssm';

/** Gives a shop its own endpoint and secret, live within a minute. Returns the path to register with Shopify. */
export async function addShop(ssm: SSMClient, receiver: string, shop: string, secret: string): Promise<string> {
  if (!/^[a-z0-9][a-z0-9-]{0,58}$/.test(shop)) throw new RangeError(`${JSON.stringify(shop)} is not a shop's name.`);
  const name = `shop-${shop}`;
  const source = {
    provider: 'shopify',
    events: ['orders/create', 'orders/updated'],
    tenants: [`${shop}.myshopify.com`],
  };
  const put = (kind: string, Type: 'String' | 'SecureString', Value: string): Promise<unknown> =>
    ssm.send(new PutParameterCommand({ Name: `/ackline/${receiver}/${kind}/${name}`, Type, Value, Overwrite: true }));

  // The secret goes first: a source without one answers 503 and raises an alarm.
  await put('secrets', 'SecureString', secret);
  await put('sources', 'String', JSON.stringify(source));
  return `/hooks/${name}`;
}
