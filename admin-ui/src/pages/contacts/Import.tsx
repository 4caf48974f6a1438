import { ChoiceField } from '@/form/inputs';
import { PairsField } from '@/form/lists';
import { JobForm, type JobRequest } from '@/pages/jobs/JobForm';
import { UploadSection } from '@/pages/jobs/UploadSection';
import { jobActions } from '@/pages/jobs/words';
import { Page } from '@/ui/Page';
import { ADDRESS_KINDS } from './addressKinds';
import { t } from './words';

const BLANK: JobRequest = { kind: 'import' };
const PARTS = [...ADDRESS_KINDS, 'locale', 'time_zone', 'quiet_hours', 'opt_out'];

export function Import() {
  return (
    <Page title={jobActions.import} help={t.importHelp} parent="contacts" narrow>
      <JobForm initial={BLANK}>
        {(root) => (
          <UploadSection field={root.at('upload')}>
            {(columns) => (
              <>
                <ChoiceField
                  field={root.at('contact_column')}
                  label={t.nameColumn}
                  choices={columns}
                  unset=""
                  required
                />
                <PairsField field={root.at('columns')} keys={PARTS} label={t.columns} description={t.columnsHelp} />
              </>
            )}
          </UploadSection>
        )}
      </JobForm>
    </Page>
  );
}
