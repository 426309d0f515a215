AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Holdall, the file layer for hosted AI-agent products.

Parameters:
  AllowedOrigins:
    Type: CommaDelimitedList
    Description: Origins of the pages that may call the API and upload, such as https://app.example.com.
  MaxFileBytes:
    Type: Number
    Default: 5368709120
    MinValue: 1
    Description: The largest file.
  MaxSessionBytes:
    Type: Number
    Default: 53687091200
    MinValue: 1
    Description: Distinct bytes in one session, with history and pending uploads.
  MaxSessionFiles:
    Type: Number
    Default: 200000
    MinValue: 1
    Description: Files in one session, with history and pending uploads.
  MaxMessageImageBytes:
    Type: Number
    Default: 20971520
    MinValue: 1
    Description: The largest image that a message may cite.
  MaxMessageFileBytes:
    Type: Number
    Default: 33554432
    MinValue: 1
    Description: The largest other file that a message may cite.
  MaxMessageTextBytes:
    Type: Number
    Default: 262144
    MinValue: 1
    MaxValue: 262144
    Description: The longest text of a message, as UTF-8.
  MaxMessageImages:
    Type: Number
    Default: 20
    MinValue: 1
    MaxValue: 200
    Description: Images that one message may cite.
  MaxMessageAttachments:
    Type: Number
    Default: 40
    MinValue: 1
    MaxValue: 200
    Description: Attachments that one message may cite.
  UploadUrlSeconds:
    Type: Number
    Default: 900
    MinValue: 1
    MaxValue: 3600
    Description: How long a presigned upload URL works. Clients ask for fresh ones.
  IdleSeconds:
    Type: Number
    Default: 0
    MinValue: 0
    Description: By default, close a session this long after its last file or message. 0 is never.
  CleanOnClose:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: By default, remove a closed session's uploads once its archive has them.
  RetentionDays:
    Type: Number
    Default: 0
    MinValue: 0
    Description: By default, delete a session this long after it closes. 0 is never.
  ArchiveWorkers:
    Type: Number
    Default: 250
    MinValue: 1
    MaxValue: 900
    Description: The most Lambda instances that build one archive. Keep it well under the account's concurrency.
  EventBusName:
    Type: String
    Default: default
    Description: The EventBridge bus that gets Holdall's events and brings your requests.

Globals:
  Function:
    CodeUri: functions/
    Runtime: python3.13
    Architectures: [arm64]
    LoggingConfig:
      LogGroup: !Ref Logs
    Environment:
      Variables:
        POWERTOOLS_SERVICE_NAME: holdall
        # Otherwise each thread keeps the megabytes that it once used.
        MALLOC_ARENA_MAX: "2"
        HOLDALL_BUCKET: !Ref Bucket
        HOLDALL_CATALOG_TABLE: !Ref CatalogTable
        HOLDALL_EVENTS_TABLE: !Ref EventsTable
        HOLDALL_SECRET_ID: !Ref SigningSecret
        HOLDALL_FAILURE_QUEUE_URL: !Ref FailureQueue
        HOLDALL_WORKER_FUNCTION: !Sub ${AWS::StackName}-worker
        HOLDALL_SOCKET_URL: !Sub wss://${SocketApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/live
        HOLDALL_SOCKET_ENDPOINT: !Sub https://${SocketApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/live
        HOLDALL_ALLOWED_ORIGINS: !Join [",", !Ref AllowedOrigins]
        HOLDALL_UPLOAD_URL_SECONDS: !Ref UploadUrlSeconds
        HOLDALL_IDLE_SECONDS: !Ref IdleSeconds
        HOLDALL_CLEAN_ON_CLOSE: !Ref CleanOnClose
        HOLDALL_RETENTION_DAYS: !Ref RetentionDays
        HOLDALL_ARCHIVE_WORKERS: !Ref ArchiveWorkers
        HOLDALL_EVENT_BUS: !Ref EventBusName
        HOLDALL_EVENT_SOURCE: !Ref AWS::StackName
        HOLDALL_LIMITS__FILE_BYTES: !Ref MaxFileBytes
        HOLDALL_LIMITS__SESSION_BYTES: !Ref MaxSessionBytes
        HOLDALL_LIMITS__SESSION_FILES: !Ref MaxSessionFiles
        HOLDALL_LIMITS__MESSAGE_IMAGE_BYTES: !Ref MaxMessageImageBytes
        HOLDALL_LIMITS__MESSAGE_FILE_BYTES: !Ref MaxMessageFileBytes
        HOLDALL_LIMITS__MESSAGE_TEXT_BYTES: !Ref MaxMessageTextBytes
        HOLDALL_LIMITS__MESSAGE_IMAGES: !Ref MaxMessageImages
        HOLDALL_LIMITS__MESSAGE_ATTACHMENTS: !Ref MaxMessageAttachments

Resources:
  # Data

  Bucket:
    Type: AWS::S3::Bucket
    DependsOn: ArrivalQueuePolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      CorsConfiguration:
        CorsRules:
          - AllowedMethods: [PUT]
            # The workbench is served from the API's own origin.
            AllowedOrigins: !Split [",", !Sub ["${Given},${HttpApi.ApiEndpoint}", {Given: !Join [",", !Ref AllowedOrigins]}]]
            AllowedHeaders: ["*"]
            MaxAge: 3600
          # After a cross-origin redirect a browser sends "Origin: null". The signed URL is the authority.
          - AllowedMethods: [GET, HEAD]
            AllowedOrigins: ["*"]
            AllowedHeaders: ["*"]
            ExposedHeaders: [Accept-Ranges, Content-Disposition, Content-Range]
            MaxAge: 3600
      LifecycleConfiguration:
        Rules:
          - Id: unfinished-uploads
            Status: Enabled
            AbortIncompleteMultipartUpload: {DaysAfterInitiation: 7}
          - Id: cached-archives
            Status: Enabled
            Prefix: archives/
            ExpirationInDays: 2
          - Id: prepared-images
            Status: Enabled
            Prefix: prepared/
            ExpirationInDays: 30
          - Id: large-answers
            Status: Enabled
            Prefix: tmp/
            ExpirationInDays: 1
      NotificationConfiguration:
        QueueConfigurations:
          - Event: s3:ObjectCreated:*
            Queue: !GetAtt ArrivalQueue.Arn
            Filter:
              S3Key:
                Rules: [{Name: prefix, Value: objects/}]

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TlsOnly
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}

  CatalogTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: due_shard, AttributeType: S}
        - {AttributeName: due_at, AttributeType: "N"}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      GlobalSecondaryIndexes:
        # Sparse: only what the sweeper must look at some day.
        - IndexName: due
          KeySchema:
            - {AttributeName: due_shard, KeyType: HASH}
            - {AttributeName: due_at, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}

  EventsTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      # A stream record is only a doorbell, so it carries no names or hashes.
      StreamSpecification: {StreamViewType: KEYS_ONLY}

  SigningSecret:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: Signs Holdall's HS256 tokens.
      GenerateSecretString: {PasswordLength: 64, ExcludePunctuation: true}

  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: 30

  # Queues

  # The delay lets a client's own "complete" go first, so that an object is read once.
  ArrivalQueue:
    Type: AWS::SQS::Queue
    Properties:
      DelaySeconds: 30
      VisibilityTimeout: 360
      SqsManagedSseEnabled: true
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt FailureQueue.Arn
        maxReceiveCount: 5

  ArrivalQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref ArrivalQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Naming the bucket would be a circular reference. A message only prompts a look at our own bucket.
          - Effect: Allow
            Principal: {Service: s3.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt ArrivalQueue.Arn
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}

  FailureQueue:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  FailureAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Background work ran out of retries. The failure queue says which.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt FailureQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching

  # HTTP API. The app answers CORS itself: with CORS set here, API Gateway would drop the app's headers.

  HttpApi:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Sub ${AWS::StackName}-http
      ProtocolType: HTTP

  HttpStage:
    Type: AWS::ApiGatewayV2::Stage
    Properties:
      ApiId: !Ref HttpApi
      StageName: $default
      AutoDeploy: true

  ApiIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref HttpApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt ApiFunction.Arn
      PayloadFormatVersion: "2.0"
      TimeoutInMillis: 30000

  ApiPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref ApiFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*

  ApiRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: $default
      Target: !Sub integrations/${ApiIntegration}

  PollIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref HttpApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt PollFunction.Arn
      PayloadFormatVersion: "2.0"
      TimeoutInMillis: 30000

  PollPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref PollFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*

  ArtifactEventsRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: GET /api/sessions/{session_id}/artifact-events
      Target: !Sub integrations/${PollIntegration}

  EventsRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: GET /api/sessions/{session_id}/events
      Target: !Sub integrations/${PollIntegration}

  # WebSocket API

  SocketApi:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Sub ${AWS::StackName}-socket
      ProtocolType: WEBSOCKET
      RouteSelectionExpression: $request.body.type

  SocketStage:
    Type: AWS::ApiGatewayV2::Stage
    DependsOn: [ConnectRoute, DisconnectRoute, FrameRoute]
    Properties:
      ApiId: !Ref SocketApi
      StageName: live
      AutoDeploy: true

  SocketIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref SocketApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${SocketFunction.Arn}/invocations

  SocketPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref SocketFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${SocketApi}/*

  ConnectRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref SocketApi
      RouteKey: $connect
      Target: !Sub integrations/${SocketIntegration}

  DisconnectRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref SocketApi
      RouteKey: $disconnect
      Target: !Sub integrations/${SocketIntegration}

  FrameRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref SocketApi
      RouteKey: $default
      Target: !Sub integrations/${SocketIntegration}

  # Functions, each with its role

  ApiFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Every HTTP route but the long-polls.
      Handler: holdall_service.handlers.api.handler
      Role: !GetAtt ApiRole.Arn
      MemorySize: 1769
      Timeout: 29

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      Policies:
        - PolicyName: api
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt Logs.Arn
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource: !Ref SigningSecret
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:BatchWriteItem]
                Resource: !GetAtt CatalogTable.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem]
                Resource: !GetAtt EventsTable.Arn
              - Effect: Allow
                Action: [s3:ListBucket, s3:ListBucketMultipartUploads]
                Resource: !GetAtt Bucket.Arn
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:ListMultipartUploadParts, s3:AbortMultipartUpload]
                Resource: !Sub ${Bucket.Arn}/objects/*
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource:
                  - !Sub ${Bucket.Arn}/bundles/*
                  - !Sub ${Bucket.Arn}/prepared/*
                  - !Sub ${Bucket.Arn}/tmp/*
              - Effect: Allow
                Action: [s3:GetObject, s3:DeleteObject, s3:AbortMultipartUpload]
                Resource:
                  - !Sub ${Bucket.Arn}/archives/*
                  - !Sub ${Bucket.Arn}/closed/*
              - Effect: Allow
                Action: [lambda:InvokeFunction]
                Resource: !GetAtt WorkerFunction.Arn

  PollFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Long-polls, apart so that waiters do not hold the API's instances.
      Handler: holdall_service.handlers.poll.handler
      Role: !GetAtt PollRole.Arn
      MemorySize: 256
      Timeout: 29

  PollRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      Policies:
        - PolicyName: poll
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt Logs.Arn
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource: !Ref SigningSecret
              - Effect: Allow
                Action: [dynamodb:GetItem]
                Resource: !GetAtt CatalogTable.Arn
              - Effect: Allow
                Action: [dynamodb:Query]
                Resource: !GetAtt EventsTable.Arn

  SocketFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: WebSocket connects, disconnects and incoming frames.
      Handler: holdall_service.handlers.socket.handler
      Role: !GetAtt SocketRole.Arn
      MemorySize: 512
      Timeout: 29

  SocketRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      Policies:
        - PolicyName: socket
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt Logs.Arn
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource: !Ref SigningSecret
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:BatchWriteItem]
                Resource: !GetAtt CatalogTable.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:BatchWriteItem]
                Resource: !GetAtt EventsTable.Arn
              - Effect: Allow
                Action: [execute-api:ManageConnections]
                Resource: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${SocketApi}/live/*
              - Effect: Allow
                Action: [lambda:InvokeFunction]
                Resource: !GetAtt WorkerFunction.Arn

  BroadcastFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Sends new events to sockets.
      Handler: holdall_service.handlers.broadcast.handler
      Role: !GetAtt BroadcastRole.Arn
      MemorySize: 1024
      Timeout: 60
      Events:
        Doorbell:
          Type: DynamoDB
          Properties:
            Stream: !GetAtt EventsTable.StreamArn
            StartingPosition: TRIM_HORIZON
            BatchSize: 500
            MaximumRetryAttempts: 5
            FunctionResponseTypes: [ReportBatchItemFailures]
            FilterCriteria:
              Filters: [{Pattern: '{"eventName": ["INSERT"]}'}]
            DestinationConfig:
              OnFailure: {Destination: !GetAtt FailureQueue.Arn}

  BroadcastRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      Policies:
        - PolicyName: broadcast
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt Logs.Arn
              - Effect: Allow
                Action: [dynamodb:BatchWriteItem]
                Resource: !GetAtt CatalogTable.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:BatchWriteItem]
                Resource: !GetAtt EventsTable.Arn
              - Effect: Allow
                Action: [dynamodb:DescribeStream, dynamodb:GetRecords, dynamodb:GetShardIterator, dynamodb:ListStreams]
                Resource: !GetAtt EventsTable.StreamArn
              - Effect: Allow
                Action: [execute-api:ManageConnections]
                Resource: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${SocketApi}/live/*
              - Effect: Allow
                Action: [events:PutEvents]
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${EventBusName}
              - Effect: Allow
                Action: [sqs:SendMessage]
                Resource: !GetAtt FailureQueue.Arn

  IngestFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Finishes uploads whose client left, and removes objects that no upload claims.
      Handler: holdall_service.handlers.ingest.handler
      Role: !GetAtt IngestRole.Arn
      MemorySize: 1024
      Timeout: 60
      Events:
        Arrivals:
          Type: SQS
          Properties:
            Queue: !GetAtt ArrivalQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]

  IngestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      Policies:
        - PolicyName: ingest
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt Logs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:BatchWriteItem]
                Resource: !GetAtt CatalogTable.Arn
              - Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem]
                Resource: !GetAtt EventsTable.Arn
              - Effect: Allow
                Action: [s3:ListBucket, s3:ListBucketMultipartUploads]
                Resource: !GetAtt Bucket.Arn
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:ListMultipartUploadParts, s3:AbortMultipartUpload]
                Resource: !Sub ${Bucket.Arn}/objects/*
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt ArrivalQueue.Arn
              - Effect: Allow
                Action: [lambda:InvokeFunction]
                Resource: !GetAtt WorkerFunction.Arn

  WorkerFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Runs jobs, such as verifying a large upload, building an archive or erasing a session.
      Handler: holdall_service.handlers.worker.handler
      Role: !GetAtt WorkerRole.Arn
      MemorySize: 1769
      Timeout: 900
      FunctionName: !Sub ${AWS::StackName}-worker
      # A job counts its own attempts, and the sweeper restarts it.
      EventInvokeConfig: {MaximumRetryAttempts: 0}

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      Policies:
        - PolicyName: worker
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt Logs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:BatchWriteItem]
                Resource: !GetAtt CatalogTable.Arn
              - Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:BatchWriteItem]
                Resource: !GetAtt EventsTable.Arn
              - Effect: Allow
                Action: [s3:ListBucket, s3:ListBucketMultipartUploads]
                Resource: !GetAtt Bucket.Arn
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:ListMultipartUploadParts, s3:AbortMultipartUpload]
                Resource: !Sub ${Bucket.Arn}/objects/*
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
                Resource:
                  - !Sub ${Bucket.Arn}/bundles/*
                  - !Sub ${Bucket.Arn}/archives/*
                  - !Sub ${Bucket.Arn}/closed/*
              - Effect: Allow
                Action: [s3:DeleteObject]
                Resource:
                  - !Sub ${Bucket.Arn}/prepared/*
                  - !Sub ${Bucket.Arn}/tmp/*
              - Effect: Allow
                Action: [execute-api:ManageConnections]
                Resource: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${SocketApi}/live/*
              - Effect: Allow
                Action: [events:PutEvents]
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${EventBusName}
              - Effect: Allow
                Action: [sqs:SendMessage]
                Resource: !GetAtt FailureQueue.Arn
              - Effect: Allow
                Action: [lambda:InvokeFunction]
                Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-worker

  RequestFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Archives or closes a session when your own system asks through EventBridge.
      Handler: holdall_service.handlers.requests.handler
      Role: !GetAtt RequestRole.Arn
      MemorySize: 512
      Timeout: 60
      DeadLetterQueue: {Type: SQS, TargetArn: !GetAtt FailureQueue.Arn}
      Events:
        Requests:
          Type: EventBridgeRule
          Properties:
            EventBusName: !Ref EventBusName
            Pattern:
              source: [!Sub "${AWS::StackName}.requests"]
              detail-type: [archive_requested, close_requested]

  RequestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      Policies:
        - PolicyName: request
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt Logs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:BatchWriteItem]
                Resource: !GetAtt CatalogTable.Arn
              - Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem]
                Resource: !GetAtt EventsTable.Arn
              - Effect: Allow
                Action: [s3:ListBucketMultipartUploads]
                Resource: !GetAtt Bucket.Arn
              - Effect: Allow
                Action: [s3:DeleteObject, s3:AbortMultipartUpload]
                Resource: !Sub ${Bucket.Arn}/objects/*
              - Effect: Allow
                Action: [sqs:SendMessage]
                Resource: !GetAtt FailureQueue.Arn
              - Effect: Allow
                Action: [lambda:InvokeFunction]
                Resource: !GetAtt WorkerFunction.Arn

  SweepFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Settles abandoned uploads, restarts stalled jobs and closes expired sockets.
      Handler: holdall_service.handlers.sweep.handler
      Role: !GetAtt SweepRole.Arn
      MemorySize: 1024
      Timeout: 55
      Events:
        EveryMinute:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)

  SweepRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      Policies:
        - PolicyName: sweep
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt Logs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:BatchWriteItem]
                Resource: !GetAtt CatalogTable.Arn
              - Effect: Allow
                Action: [dynamodb:Query]
                Resource: !Sub ${CatalogTable.Arn}/index/due
              - Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:BatchWriteItem]
                Resource: !GetAtt EventsTable.Arn
              - Effect: Allow
                Action: [s3:ListBucket, s3:ListBucketMultipartUploads]
                Resource: !GetAtt Bucket.Arn
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:ListMultipartUploadParts, s3:AbortMultipartUpload]
                Resource: !Sub ${Bucket.Arn}/objects/*
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource: !Sub ${Bucket.Arn}/bundles/*
              - Effect: Allow
                Action: [s3:DeleteObject]
                Resource: !Sub ${Bucket.Arn}/archives/*
              - Effect: Allow
                Action: [execute-api:ManageConnections]
                Resource: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${SocketApi}/live/*
              - Effect: Allow
                Action: [lambda:InvokeFunction]
                Resource: !GetAtt WorkerFunction.Arn

Outputs:
  Url:
    Description: The API's base URL, for HOLDALL_URL.
    Value: !GetAtt HttpApi.ApiEndpoint
  SocketUrl:
    Description: The WebSocket URL.
    Value: !Sub wss://${SocketApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/live
  SigningSecretArn:
    Description: The secret that your backend signs tokens with.
    Value: !Ref SigningSecret
  BucketName:
    Description: The bucket that holds the files.
    Value: !Ref Bucket
