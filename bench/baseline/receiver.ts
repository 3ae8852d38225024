// The receiver that Ackline is compared with: Stripe's SDK, Powertools, and an idempotent send to SQS.
import { IdempotencyConfig, makeIdempotent } from '@aws-lambda-powertools/idempotency';
import { DynamoDBPersistenceLayer } from '@aws-lambda-powertools/idempotency/dynamodb';
import { Logger } from '@aws-lambda-powertools/logger';
import { Metrics, MetricUnit } from '@aws-lambda-powertools/metrics';
import { getParameter } from '@aws-lambda-powertools/parameters/ssm';
import { SendMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import type { APIGatewayProxyEventV2, APIGatewayProxyStructuredResultV2, Context } from 'aws-lambda';
import Stripe from 'stripe';

const { SECRET_NAME = '', TABLE_NAME = '', QUEUE_URL } = process.env;

const logger = new Logger({ serviceName: 'webhooks' });
const metrics = new Metrics({ namespace: 'Webhooks', serviceName: 'webhooks' });
const sqs = new SQSClient();
const config = new IdempotencyConfig({ expiresAfterSeconds: 35 * 24 * 3600 });

/** The first argument alone is the key, so the body is never hashed or searched. */
const enqueue = makeIdempotent(
  async (_eventId: string, body: string): Promise<string | undefined> =>
    (await sqs.send(new SendMessageCommand({ QueueUrl: QUEUE_URL, MessageBody: body }))).MessageId,
  { persistenceStore: new DynamoDBPersistenceLayer({ tableName: TABLE_NAME }), config, keyPrefix: 'stripe' },
);

export async function handler(
  { body = '', headers }: APIGatewayProxyEventV2,
  context: Context,
): Promise<APIGatewayProxyStructuredResultV2> {
  logger.addContext(context);
  config.registerLambdaContext(context);
  try {
    const secret = await getParameter(SECRET_NAME, { decrypt: true, maxAge: 60 });
    const event = Stripe.webhooks.constructEvent(body, headers['stripe-signature'] ?? '', secret ?? '');
    const messageId = await enqueue(event.id, body);
    logger.info('Queued', { eventId: event.id, type: event.type, messageId });
    metrics.addMetric('Queued', MetricUnit.Count, 1);
    return { statusCode: 200 };
  } catch (error) {
    const isForged = error instanceof Stripe.errors.StripeSignatureVerificationError;
    logger.error('Refused', { errorName: (error as Error).name });
    metrics.addMetric(isForged ? 'SignatureFailures' : 'Failures', MetricUnit.Count, 1);
    return { statusCode: isForged ? 400 : 503 };
  } finally {
    metrics.publishStoredMetrics();
  }
}
