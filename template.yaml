AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: whasp-inbox, a receiver for whasp's WhatsApp webhooks

Parameters:
  AgentUrl:
    Description: Where each turn is POSTed. Leave it blank to only log, or to use a Rust handler.
    Type: String
    Default: ""
    AllowedPattern: ^(https?://[^\s/]\S*)?$
    ConstraintDescription: must be blank, or a URL that starts with http:// or https://
  AgentEvents:
    Description: The types that the agent gets besides message.received, separated by commas, or *.
    Type: String
    Default: ""
  WhaspApiUrl:
    Description: Where whasp's API is. Replies fail without it.
    Type: String
    Default: ""
    AllowedPattern: ^(https?://[^\s/]\S*)?$
    ConstraintDescription: must be blank, or a URL that starts with http:// or https://
  BurstWindowSeconds:
    Description: How long a chat must be quiet before its turn. 0 gives one turn per event.
    Type: Number
    Default: 2
    MinValue: 0
    MaxValue: 30
  BurstMaxWaitSeconds:
    Description: The longest wait for a chat to go quiet.
    Type: Number
    Default: 10
    MinValue: 0
    MaxValue: 30
  RetryBaseSeconds:
    Description: The wait after a first failed attempt. It doubles after each further one.
    Type: Number
    Default: 10
    MinValue: 1
    MaxValue: 900
  HandlerTimeoutSeconds:
    Description: How long the agent may take. The worker's and the queue's timeouts follow from it.
    Type: Number
    Default: 60
    AllowedValues: [1, 2, 3, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 240, 300, 600, 840]
  MaxConcurrency:
    Description: How many turns run at once. Keep it well below the account's Lambda quota, which ingress shares.
    Type: Number
    Default: 5
    MinValue: 2
    MaxValue: 1000
  RetentionDays:
    Description: How long a finished event is kept, and how far back history goes.
    Type: Number
    Default: 7
    MinValue: 1
    MaxValue: 3650
  RetryFor:
    Description: How long a turn waits for an outage of the agent or of whasp to end. 0s turns catching up off.
    Type: String
    Default: 24h
    AllowedPattern: ^(0s|[1-9][0-9]{0,3}[sm]|([1-9][0-9]?|[1-6][0-9]{2}|7[01][0-9]|720)h|([1-9]|[12][0-9]|30)d)$
    ConstraintDescription: must be 0s, or a duration such as 90m, 24h or 3d, up to 30d
  PauseFor:
    Description: How long a chat stays paused for a person.
    Type: String
    Default: 12h
    AllowedPattern: ^([1-9][0-9]{0,3}[smh]|[1-9][0-9]{0,2}d)$
    ConstraintDescription: must be a duration such as 30m, 12h or 90d, under 1000d
  PauseOnSent:
    Description: Whether a message that someone else sends to a customer pauses that chat.
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
  ReplyLimit:
    Description: How many turns of one chat are answered before it is paused as a loop, or off.
    Type: String
    Default: 30/5m 200/24h
    AllowedPattern: ^(off|([1-9][0-9]{0,5}/([1-9][0-9]{0,2}[sm]|([1-9]|1[0-9]|2[0-4])h|1d)([ ,]|$)){1,4})$
    ConstraintDescription: must be off, or up to four limits such as 30/5m,200/24h, each of 24h or less
  StateRetention:
    Description: How long the agent's state for a chat is kept after that chat's last turn.
    Type: String
    Default: 90d
    AllowedPattern: ^([1-9][0-9]{0,3}[smh]|[1-9][0-9]{0,2}d)$
    ConstraintDescription: must be a duration such as 30m, 12h or 90d, under 1000d
  LogRetentionDays:
    Description: How long logs are kept.
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 180, 365]
  AlarmEmail:
    Description: An address that is sent every alarm, once it has confirmed the subscription.
    Type: String
    Default: ""
  Architecture:
    Description: Give the same value to `sam build`.
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]

Conditions:
  HasAgentUrl: !Not [!Equals [!Ref AgentUrl, ""]]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]

# CloudFormation cannot add. The worker gets the handler's time plus 55 s: 35 for a burst, 15 for
# sending and 5 for the last write. The visibility timeout is also the wait after a crash, so it is
# only a little longer, and not the six times longer that AWS suggests.
Mappings:
  Timeouts:
    "1": {Worker: 56, Visibility: 66}
    "2": {Worker: 57, Visibility: 67}
    "3": {Worker: 58, Visibility: 68}
    "5": {Worker: 60, Visibility: 70}
    "10": {Worker: 65, Visibility: 75}
    "15": {Worker: 70, Visibility: 80}
    "20": {Worker: 75, Visibility: 85}
    "30": {Worker: 85, Visibility: 95}
    "45": {Worker: 100, Visibility: 110}
    "60": {Worker: 115, Visibility: 125}
    "90": {Worker: 145, Visibility: 155}
    "120": {Worker: 175, Visibility: 185}
    "180": {Worker: 235, Visibility: 245}
    "240": {Worker: 295, Visibility: 305}
    "300": {Worker: 355, Visibility: 365}
    "600": {Worker: 655, Visibility: 665}
    "840": {Worker: 895, Visibility: 905}

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    MemorySize: 128
    Environment:
      Variables:
        STACK_NAME: !Ref AWS::StackName
        URL_SUFFIX: !Ref AWS::URLSuffix
        TABLE_NAME: !Ref Table
        QUEUE_URL: !Ref Queue

Resources:
  # The table may hold the only copy of a message, so it outlives the stack. A first deploy that
  # fails has stored nothing, and takes the table with it.
  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: chat, AttributeType: S}
        - {AttributeName: shard, AttributeType: S}
        - {AttributeName: arrival, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
      # They project only what never changes, so most updates cost no index write.
      GlobalSecondaryIndexes:
        - IndexName: by_chat
          KeySchema: [{AttributeName: chat, KeyType: HASH}, {AttributeName: arrival, KeyType: RANGE}]
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: [type]}
        - IndexName: by_shard
          KeySchema: [{AttributeName: shard, KeyType: HASH}, {AttributeName: arrival, KeyType: RANGE}]
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: [type]}
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  Queue:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600
      # A burst's first wait is spent here, where it is free.
      DelaySeconds: !Ref BurstWindowSeconds
      VisibilityTimeout: !FindInMap [Timeouts, !Ref HandlerTimeoutSeconds, Visibility]
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn
        maxReceiveCount: 6

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  # Neither secret has a value here: a placeholder would be a public signing key, and a deploy
  # would overwrite the real one.
  WebhookSecret:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: whasp's signing secret, as plain text. `whasp-inbox webhook register` sets it.

  CredentialsSecret:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: A JSON object with WHASP_API_KEY and, if they are needed, AGENT_TOKEN and LLM_API_KEY.

  Ingress:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: ingress}
    Properties:
      Description: Verifies, stores and acknowledges whasp's deliveries
      CodeUri: .
      Role: !GetAtt IngressRole.Arn
      LoggingConfig: {LogGroup: !Ref IngressLogs, LogFormat: JSON, SystemLogLevel: WARN}
      Timeout: 10
      # Public, as a webhook must be. The signature is the authentication.
      FunctionUrlConfig: {AuthType: NONE}
      Environment:
        Variables:
          WHASP_SECRET_ARN: !GetAtt WebhookSecret.Id
          # Other types may get no ticket. With no URL the handler may be in Rust, and want any.
          WANTED_EVENTS: !If [HasAgentUrl, !Ref AgentEvents, "*"]

  IngressRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: ingress
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt IngressLogs.Arn
              - Effect: Allow
                Action: ["dynamodb:PutItem", "dynamodb:GetItem"]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: ["sqs:SendMessage"]
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: ["secretsmanager:GetSecretValue"]
                Resource: !GetAtt WebhookSecret.Id

  IngressLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  Worker:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: worker}
    Properties:
      Description: Hands each turn to the agent, and sends its reply
      CodeUri: .
      Role: !GetAtt WorkerRole.Arn
      LoggingConfig: {LogGroup: !Ref WorkerLogs, LogFormat: JSON, SystemLogLevel: WARN}
      Timeout: !FindInMap [Timeouts, !Ref HandlerTimeoutSeconds, Worker]
      # After an outage each turn of a chat sends the ticket for the next, and Lambda would stop such a
      # chain at its sixteenth. It ends with the messages that have waited.
      RecursiveLoop: Allow
      Environment:
        Variables:
          CREDENTIALS_SECRET_ARN: !GetAtt CredentialsSecret.Id
          WHASP_API_URL: !Ref WhaspApiUrl
          AGENT_URL: !Ref AgentUrl
          AGENT_EVENTS: !Ref AgentEvents
          BURST_WINDOW: !Sub ${BurstWindowSeconds}s
          BURST_MAX_WAIT: !Sub ${BurstMaxWaitSeconds}s
          RETRY_BASE: !Sub ${RetryBaseSeconds}s
          HANDLER_TIMEOUT: !Sub ${HandlerTimeoutSeconds}s
          RETENTION: !Sub ${RetentionDays}d
          RETRY_FOR: !Ref RetryFor
          PAUSE_FOR: !Ref PauseFor
          PAUSE_ON_SENT: !Ref PauseOnSent
          REPLY_LIMIT: !Ref ReplyLimit
          STATE_RETENTION: !Ref StateRetention
      Events:
        Tickets:
          Type: SQS
          Properties:
            Queue: !GetAtt Queue.Arn
            # In a larger batch a poison event drags its untried followers into the dead-letter
            # queue, and a slow chat holds up the others.
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref MaxConcurrency}

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: worker
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt WorkerLogs.Arn
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:PutItem", "dynamodb:DeleteItem"]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: ["dynamodb:Query"]
                Resource: !Sub ${Table.Arn}/index/by_chat
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:ChangeMessageVisibility", "sqs:GetQueueAttributes", "sqs:SendMessage"]
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: ["secretsmanager:GetSecretValue"]
                Resource: !GetAtt CredentialsSecret.Id

  WorkerLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  Monitor:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: monitor}
    Properties:
      Description: Recovers events that have no ticket, catches up after an outage, and publishes the inbox's health
      CodeUri: .
      Role: !GetAtt MonitorRole.Arn
      LoggingConfig: {LogGroup: !Ref MonitorLogs, LogFormat: JSON, SystemLogLevel: WARN}
      Timeout: 240
      # The next run is the retry.
      EventInvokeConfig: {MaximumRetryAttempts: 0}
      Environment:
        Variables:
          CREDENTIALS_SECRET_ARN: !GetAtt CredentialsSecret.Id
          WHASP_API_URL: !Ref WhaspApiUrl
          DEAD_LETTER_QUEUE_URL: !Ref DeadLetterQueue
          RETRY_BASE: !Sub ${RetryBaseSeconds}s
          RETENTION: !Sub ${RetentionDays}d
          RETRY_FOR: !Ref RetryFor
          PAUSE_FOR: !Ref PauseFor
      Events:
        Timer:
          Type: Schedule
          Properties: {Schedule: rate(5 minutes)}

  MonitorRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: monitor
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt MonitorLogs.Arn
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:PutItem", "dynamodb:DeleteItem"]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: ["dynamodb:Query"]
                Resource: [!Sub "${Table.Arn}/index/by_shard", !Sub "${Table.Arn}/index/by_chat"]
              - Effect: Allow
                Action: ["sqs:SendMessage"]
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:ChangeMessageVisibility"]
                Resource: !GetAtt DeadLetterQueue.Arn
              - Effect: Allow
                Action: ["secretsmanager:GetSecretValue"]
                Resource: !GetAtt CredentialsSecret.Id

  MonitorLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties: {TopicArn: !Ref AlarmTopic, Protocol: email, Endpoint: !Ref AlarmEmail}

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        The dead-letter queue is not empty. Run `whasp-inbox status --stack ${AWS::StackName}` for the
        cause, and fix it. Stranded turns then come back by themselves; for the others, run `whasp-inbox
        retry --all --stack ${AWS::StackName}`.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  DeadRecordsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        Some events have used up their attempts, so customers may be waiting. Run `whasp-inbox list --status
        dead --stack ${AWS::StackName}` for the causes, fix them, and run `whasp-inbox retry --all --stack
        ${AWS::StackName}`.
      Namespace: WhaspInbox
      MetricName: DeadRecords
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  UnansweredAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        A customer has had no answer, and none is on its way. Run `whasp-inbox list --unanswered --stack
        ${AWS::StackName}` for who and why. Then answer them, or use `retry --unanswered` or `dismiss`.
      Namespace: WhaspInbox
      MetricName: UnansweredChats
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  WaitingForPersonAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        A chat waits for a person: the agent has handed it off, or the customer has written while it was
        paused. Run `whasp-inbox list --unanswered --stack ${AWS::StackName}`, read the chat with `chat`, and
        answer with `say`.
      Namespace: WhaspInbox
      MetricName: WaitingForPerson
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  OldestPendingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        An event has been pending for over 20 minutes. Run `whasp-inbox list --status pending --stack
        ${AWS::StackName}`. If the events show errors or are stranded, fix the agent; if they have no
        attempts, raise MaxConcurrency.
      Namespace: WhaspInbox
      MetricName: OldestPendingSeconds
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 1200
      TreatMissingData: ignore
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  UnauthorizedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        Deliveries keep failing the signature check, and whasp destroys them after about eight hours. Run
        `whasp-inbox webhook test --stack ${AWS::StackName}`, and if that gets 401, `whasp-inbox webhook
        rotate --stack ${AWS::StackName}`.
      Namespace: WhaspInbox
      MetricName: Unauthorized
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 12
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  IngressErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        Ingress is answering 5xx, and whasp destroys an event after about eight hours of that. Run
        `whasp-inbox status --stack ${AWS::StackName}`, and read the cause in the dashboard's recent
        failures.
      Namespace: AWS/Lambda
      MetricName: Url5xxCount
      Dimensions: [{Name: FunctionName, Value: !Ref Ingress}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 6
      DatapointsToAlarm: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  IngressThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: >-
        Lambda is throttling ingress, so whasp has to retry. Lower MaxConcurrency, or ask for a higher
        Lambda concurrency quota in Service Quotas.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref Ingress}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  WorkerThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: >-
        Lambda is throttling the worker, which spends tickets' receives and can put a chat out of order.
        Lower MaxConcurrency, or ask for a higher Lambda concurrency quota in Service Quotas.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref Worker}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  FailedDeliveriesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        In the last seven days whasp has given up on a delivery, or had no URL for one, and its text is
        lost. Run `whasp-inbox webhook deliveries --stack ${AWS::StackName}`. For `failed`, fix what whasp
        was answered; for `no_endpoint`, check that the stack's URL is registered.
      Namespace: WhaspInbox
      MetricName: FailedDeliveries
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  NumberCriticalAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        whasp rates a number's health as critical. Run `whasp-inbox list --type number.status_changed
        --stack ${AWS::StackName}` and `show --raw` to see which, and stop sending from it.
      Namespace: WhaspInbox
      MetricName: NumberCritical
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  MonitorSilentAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: >-
        The monitor has not reported for 15 minutes, so nothing is recovered and other alarms
        are blind. Read its log, and check that its schedule is enabled. On a new stack this clears with the
        first run.
      Namespace: WhaspInbox
      MetricName: DeadRecords
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: SampleCount
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 8, "height": 6, "properties": {
           "title": "Traffic", "stat": "Sum", "period": 300, "region": "${AWS::Region}", "metrics": [
            ["WhaspInbox", "Accepted", "Stack", "${AWS::StackName}"],
            ["WhaspInbox", "Repeated", "Stack", "${AWS::StackName}"],
            ["WhaspInbox", "TurnsDone", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
           "title": "Refused", "stat": "Sum", "period": 300, "region": "${AWS::Region}", "metrics": [
            ["WhaspInbox", "MissingHeader", "Stack", "${AWS::StackName}"],
            ["WhaspInbox", "BadTimestamp", "Stack", "${AWS::StackName}"],
            ["WhaspInbox", "BadSignature", "Stack", "${AWS::StackName}"],
            ["AWS/Lambda", "Url5xxCount", "FunctionName", "${Ingress}"],
            ["AWS/Lambda", "Throttles", "FunctionName", "${Ingress}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
           "title": "Latency, p99 in ms: to the 204, and to the end of the turn", "stat": "p99", "period": 300, "region": "${AWS::Region}", "metrics": [
            ["AWS/Lambda", "UrlRequestLatency", "FunctionName", "${Ingress}"],
            ["WhaspInbox", "TurnMilliseconds", "Stack", "${AWS::StackName}", {"yAxis": "right"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
           "title": "Retries, dead turns, handoffs and loops", "stat": "Sum", "period": 300, "region": "${AWS::Region}", "metrics": [
            ["WhaspInbox", "Retries", "Stack", "${AWS::StackName}"],
            ["WhaspInbox", "DeadTurns", "Stack", "${AWS::StackName}"],
            ["WhaspInbox", "Handoffs", "Stack", "${AWS::StackName}"],
            ["WhaspInbox", "Loops", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
           "title": "Dead and unanswered now", "stat": "Maximum", "period": 300, "region": "${AWS::Region}", "metrics": [
            ["WhaspInbox", "DeadRecords", "Stack", "${AWS::StackName}"],
            ["WhaspInbox", "UnansweredChats", "Stack", "${AWS::StackName}"],
            ["WhaspInbox", "WaitingForPerson", "Stack", "${AWS::StackName}"],
            ["WhaspInbox", "StrandedChats", "Stack", "${AWS::StackName}"],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadLetterQueue.QueueName}"],
            ["WhaspInbox", "FailedDeliveries", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
           "title": "Backlog", "stat": "Maximum", "period": 300, "region": "${AWS::Region}", "metrics": [
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${Queue.QueueName}"],
            ["WhaspInbox", "OldestPendingSeconds", "Stack", "${AWS::StackName}", {"yAxis": "right"}]]}},
          {"type": "log", "width": 24, "height": 8, "properties": {
           "title": "Recent failures", "view": "table", "region": "${AWS::Region}",
           "query": "SOURCE '${IngressLogs}' | SOURCE '${WorkerLogs}' | SOURCE '${MonitorLogs}' | filter level in ['WARN', 'ERROR'] or record.status in ['timeout', 'error', 'failure'] | fields @timestamp, level, message, event_id, attempt, cause, record.status | sort @timestamp desc | limit 100"}}
        ]}

Outputs:
  WebhookUrl:
    Description: What `whasp-inbox webhook register` gives to whasp
    Value: !Sub ${IngressUrl.FunctionUrl}whasp/webhook
  WebhookSecretArn:
    Value: !GetAtt WebhookSecret.Id
  CredentialsSecretArn:
    Value: !GetAtt CredentialsSecret.Id
  TableName:
    Value: !Ref Table
  QueueUrl:
    Value: !Ref Queue
  DeadLetterQueueUrl:
    Value: !Ref DeadLetterQueue
  IngressFunction:
    Value: !Ref Ingress
  IngressLogGroup:
    Value: !Ref IngressLogs
  WorkerFunction:
    Value: !Ref Worker
  MonitorFunction:
    Value: !Ref Monitor
  AlarmTopicArn:
    Value: !Ref AlarmTopic
  DashboardName:
    Value: !Ref Dashboard
